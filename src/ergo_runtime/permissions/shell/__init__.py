"""What a shell line would do, as far as can be told without running it."""
