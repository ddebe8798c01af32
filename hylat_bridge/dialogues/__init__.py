"""Builds the dialogues of stage 2 with models behind an OpenAI-compatible URL."""
