"""The project folder: confined reads and writes, what a request changed, and undo."""
