"""Finding things cheaply: outlines of code, and passages of documents."""
