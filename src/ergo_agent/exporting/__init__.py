"""Sessions in other forms: transcripts to read, and files to move between programs."""
