"""Work in several steps: plans that a model makes, and workflows written as Python."""
