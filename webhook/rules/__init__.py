"""One check a file, and `decide`, which runs them all. No client, clock or logger."""
