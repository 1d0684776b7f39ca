"""Alembic runs this file, with the connection that `running.upgrade` has given it."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
