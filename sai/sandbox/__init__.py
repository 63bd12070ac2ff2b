"""Runs shell commands confined to the project."""
