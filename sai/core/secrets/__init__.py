"""What counts as a secret, which files hold one, and the blanking that keeps them from a model."""
