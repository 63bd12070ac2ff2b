"""The only reader of the user's words: who takes a request, and whether it asks for an answer or a change."""
