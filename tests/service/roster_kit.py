"""A server with every kind of agent."""

import json

from ..core.acp_kit import Peer
from .kit import Server, prepare

GRAPH = """description: Write, and revise until it is approved.
nodes:
  draft: {agent: helper, max_visits: 3, next: review}
  review:
    agent: reader
    output: {type: object, properties: {approved: {type: boolean}}, required: [approved]}
    next: [{when: {approved: true}, to: end}, {to: draft}]
"""
AGENTS = {
    "boss": "role: main\ntools: read, subagent\ndelegates: middle, reader, peer",
    "middle": "role: sub\ntools: subagent, bash(git status)\ndelegates: helper, reader",
    "reader": "role: meta\ntools: read, grep",
    "lacking": "role: meta\ntools: no_such_tool",
    "lonely": "role: main\ntools: subagent\ndelegates: nobody",
}


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _agent(folder, name, header):
    text = f"---\nname: {name}\ndescription: The {name}.\n{header}\n---\nYou are {name}.\n"
    _write(folder / "agents" / f"{name}.md", text)


def varied_server(ergo, model, *options):
    arguments, root, package = prepare(ergo, model), ergo.home / "root", ergo.home / "kitchen"
    for name, header in AGENTS.items():
        _agent(root, name, header)
    _write(root / "graphs/revise.yaml", GRAPH)
    _write(root / "graphs/reader.yaml", "nodes: {only: {agent: reader}}")
    _write(root / "graphs/broken.yaml", "nodes: {only: {agent: nobody}}")
    _write(root / "prompts/templates/greet.md", "---\ndescription: Say hello.\n---\nHello, $1.\n")
    _agent(package, "cook", "role: meta\ntools: read")
    _write(package / "skills/bake/SKILL.md", "---\nname: bake\ndescription: Bread.\n---\nKnead.\n")
    _write(package / "package.json", json.dumps({"name": "kitchen", "version": "1.2.0"}))
    ergo("install", package, "--user", "--yes")
    _agent(ergo.cwd / ".pi", "stranger", "role: meta\ntools: bash")
    commands = {"availableCommands": [{"name": "web", "description": "Search"}]}
    peer = Peer(
        ergo.home / "peer", [["update", "available_commands_update", commands], ["say", "Done."]]
    )
    _write(
        ergo.config / "settings.json",
        json.dumps({"ergo": {"externalAgents": {"peer": peer.entry}}}),
    )
    server = Server(ergo, *arguments, *options)
    server.ergo = ergo
    return server
