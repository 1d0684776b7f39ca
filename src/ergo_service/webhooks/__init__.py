"""Telling the operator's own systems what becomes of runs."""
