"""Modules that sai never imports. They are copied into the sandbox, and run under the project's own Python."""
