"""Settings, profiles, trust and the choice of model."""
