"""The files and symbols that a request probably concerns."""
