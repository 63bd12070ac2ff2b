"""The embedded model, which runs in this process."""
