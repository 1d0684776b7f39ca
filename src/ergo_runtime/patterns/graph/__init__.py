"""Graphs: a fixed procedure of agents, as data."""

from .definition import Graph, Node
from .loading import graph_files, load_graph

__all__ = ["Graph", "Node", "graph_files", "load_graph"]
