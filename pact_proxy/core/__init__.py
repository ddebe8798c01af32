"""Compaction itself: turns in, forms out. It knows no wire format, no store and no LiteLLM."""
