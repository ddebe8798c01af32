"""The errors that are shown to the user without a traceback."""

from collections.abc import Iterable, Mapping
from typing import Any


class InputError(Exception):
    """A file, option or request that cannot be used. The message names the cause."""

    status = 400


class AdapterMismatchError(InputError):
    status = 409

    def __init__(self, served: str, wanted: str) -> None:
        super().__init__(f"this sidecar serves the adapter {served}, not {wanted[:64]}")


class BusyError(InputError):
    status = 503


def is_out_of_memory(error: Exception) -> bool:
    """Torch has a type for this on a GPU only."""
    signs = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    is_torchs = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return is_torchs or isinstance(error, MemoryError)


def without_tensors(error: Exception) -> Exception:
    """A traceback holds the tensors of the pass that failed, and memory is what was lacking."""
    return error.with_traceback(None) if is_out_of_memory(error) else error


def describe(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's first few findings on one line, without the offending values."""
    findings = [
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in problems
    ]
    return "; ".join(findings[:3])
