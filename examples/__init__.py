"""Run one from the root of the repository: `python -m examples.NAME`."""
