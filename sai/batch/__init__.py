"""`sai batch`: many tasks, each in its own worktree, on a durable queue."""
