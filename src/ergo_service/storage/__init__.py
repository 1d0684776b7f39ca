"""Everything that the service keeps, on SQLite, MySQL or PostgreSQL."""
