"""Reviewer's findings on a branch."""
