"""What `ergo test` adds to the core's cases: the project, real models and reports."""
