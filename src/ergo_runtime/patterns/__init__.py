"""Ways to put agents to work other than a chat. Each is a run on the one loop."""
