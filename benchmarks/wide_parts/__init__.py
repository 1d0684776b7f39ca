"""What `wide.py` times. Each part has `run`, `entries` and `ELSEWHERE`."""
