"""Alembic's environment. MySQL can't roll a schema back, so a revision must be safe to repeat."""
