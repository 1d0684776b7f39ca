"""Agents over HTTP: the API, its SQL storage, and workers. Needs the `service` extra."""
