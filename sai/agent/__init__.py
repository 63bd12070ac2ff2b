"""The Agent, its specialists and the router."""
