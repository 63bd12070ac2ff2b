"""Language models: one `LLM` over HTTP servers, functions and an in-process model."""
