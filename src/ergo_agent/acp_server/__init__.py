"""Any agent as an agent of the Agent Client Protocol, version 1. `server.py` is the way in."""
