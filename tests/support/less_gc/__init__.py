"""For a Python that imports LiteLLM or torch by itself: collecting takes a third of that time."""

from pathlib import Path

LESS_GC = {"PYTHONPATH": str(Path(__file__).parent)}
