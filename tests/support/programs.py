"""Finding the real programs that tests drive."""

import shutil
from pathlib import Path

import pytest


def require(program: str | Path) -> str:
    """The path of a program, given by name or by path. Skips the test if it is missing."""
    found = shutil.which(program)
    if found is None:
        pytest.skip(f"{program} is not installed")
    return found
