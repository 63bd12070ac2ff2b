"""Agents over HTTP. It needs the `server` extra."""
