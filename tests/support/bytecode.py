"""Compiling LiteLLM takes longer than importing it, so other environments borrow this one's."""

import struct
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path

OURS = Path(sysconfig.get_path("purelib"))


def lend_bytecode(environment: Path) -> None:
    """For each source that has the same text in both, whatever its release."""
    for theirs in environment.glob("lib/*/site-packages"):
        for source, compiled, text, code in _compiled():
            with suppress(OSError):  # it lacks the source, or has compiled it
                if (twin := theirs / source).read_bytes() == text:
                    (theirs / compiled).parent.mkdir(exist_ok=True)
                    with (theirs / compiled).open("xb") as copy:
                        copy.write(code[:4] + _stamp(twin) + code[16:])


@cache
def _compiled() -> list[tuple[str, str, bytes, bytes]]:
    found = []
    for path in OURS.rglob("*.pyc"):
        compiled = str(path).removeprefix(f"{OURS}/")
        with suppress(OSError, ValueError):  # it has no source, or is pytest's
            source, code = source_from_cache(compiled), path.read_bytes()
            if code[4:16] == _stamp(OURS / source):
                found.append((source, compiled, (OURS / source).read_bytes(), code))
    return found


def _stamp(source: Path) -> bytes:
    """What Python looks for in the header of a source's bytecode: PEP 552."""
    status = source.stat()
    return struct.pack("<3I", 0, int(status.st_mtime) % 2**32, status.st_size)
