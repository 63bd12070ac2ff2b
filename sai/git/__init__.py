"""What sai reads of a git repository on the host."""
