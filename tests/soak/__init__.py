"""Many runs of every kind in one process, to see that nothing piles up."""
