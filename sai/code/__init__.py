"""What source files define, and which of them a request concerns."""
