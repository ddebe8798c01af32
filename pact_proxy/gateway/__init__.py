"""A live request's way through the proxy. It knows nothing of LiteLLM."""
