"""The parts of `feeds.py`: from a session's log and its worker's deltas to a reader's frames."""
