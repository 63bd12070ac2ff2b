"""The formats in which requests are written and replies are read."""
