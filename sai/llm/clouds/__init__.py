"""Clouds that sell other companies' models, each with its own paths and credentials."""
