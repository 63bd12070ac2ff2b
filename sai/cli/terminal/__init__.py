"""What a person sees and types: the REPL, and `sai run` at a terminal."""
