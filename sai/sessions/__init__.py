"""Conversations that outlast a process."""
