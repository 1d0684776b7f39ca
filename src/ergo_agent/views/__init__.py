"""Putting runs and requests into words, for every front end."""
