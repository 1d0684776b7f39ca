"""How a run is carried out. Read `advance`, `loop`, `asking` and `calls`, in that order."""
