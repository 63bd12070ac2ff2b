"""The verdict: sai runs the project's check itself, and says what it saw."""
