"""The ways out of, and into, the sandbox's private network: a proxy by name, services and a dev server's port."""
