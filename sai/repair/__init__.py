"""Repairing a failing check: the evidence, the suspects, and short attempts for a small model."""
