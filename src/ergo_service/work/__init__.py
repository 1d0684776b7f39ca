"""Taking runs from the database and advancing them, on one machine or many."""
