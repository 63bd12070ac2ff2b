"""Language models: one `LLM` over three wire formats, functions and an in-process model."""
