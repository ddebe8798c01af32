"""Keeps a run's progress on disk, so that it resumes after a kill."""

import os
from pathlib import Path
from typing import Any

import torch

from hylat_bridge.errors import InputError


class Checkpoint:
    def __init__(self, folder: Path, run: str) -> None:
        """`run` identifies the recipe, data and seed: no other run may resume from here."""
        self.path = folder / "checkpoint.pt"
        self.run = run

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
        if state["run"] != self.run:
            raise InputError(
                f"{self.path.parent} holds an unfinished run with another recipe, data or seed: "
                "repeat that command, or choose another --out"
            )
        return state

    def save(self, **state: Any) -> None:
        draft = self.path.with_suffix(".part")
        with draft.open("wb") as file:
            torch.save({"run": self.run, **state}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
