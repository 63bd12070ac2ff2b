"""Questions over PDF, Markdown and text files."""
