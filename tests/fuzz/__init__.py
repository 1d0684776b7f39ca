"""Fuzzing of our own parsers. `python -m tests.fuzz --help` says how to run it."""
