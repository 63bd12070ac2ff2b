"""Observers that record what agents do."""
