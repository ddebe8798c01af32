"""Checks that no regular expression, and no parser of replies, takes worse than linear time.

    python -m benchmarks.patterns [PART OF A NAME ...]

It repeats pieces of texts that each pattern matches, keeps the slowest, and times those at two
lengths. This is a search, not a proof.
"""

import ast
import importlib
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from hypothesis import HealthCheck, given, settings, strategies

from benchmarks.report import Report
from pact_proxy.core import record
from pact_proxy.core.agents import actions
from pact_proxy.core.agents.grammars import GRAMMARS
from tests.fuzz.targets import grammars as replies

ROOT = Path(__file__).parents[1]
SCREEN, SHORT, LONG = 2_000, 16_000, 128_000  # characters
LIMIT = 24  # for 8 times the text: linear takes 8 times as long, and quadratic 64
CLOCK_FLOOR = 1e-4  # seconds
GIVE_UP = 5  # seconds of processor time
KNOWN_SLOW = [r"\s+$", r"<a>.*?</a>", r"(a+)+b"]

Scan = Callable[[str], object]
Shape = tuple[str, str, str]  # a start, a piece to repeat, and an end


def within(value: object) -> Iterator[re.Pattern[str]]:
    if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from within(item)


def patterns() -> Iterator[tuple[str, re.Pattern[str], bool]]:
    """Each with its name, and whether it is tried only at the start of a text."""
    files = [
        path for name in ("pact_proxy", "hylat_bridge") for path in (ROOT / name).rglob("*.py")
    ]
    sources = {path.relative_to(ROOT): path.read_text("utf-8") for path in sorted(files)}
    everything = "\n".join(sources.values())
    for path, source in sources.items():
        if "\nimport re\n" not in source:
            continue
        module = importlib.import_module(".".join(path.with_suffix("").parts))
        for name, value in vars(module).items():
            scope = source if name.startswith("_") else everything
            uses = set(re.findall(rf"\b{name}\b(\.\w+|(?! =))", scope))
            for item in [] if name.startswith("__") else within(value):
                at_start = uses <= {".match", ".fullmatch", ".pattern"}
                yield f"{path} {name}", item, at_start
        for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
            owner, _, method = ast.unparse(call.func).partition(".")
            inline = owner == "re" and method.isidentifier() and method not in ("compile", "escape")
            if inline and isinstance(call.args[0], ast.Constant):
                yield f"{path}:{call.lineno}", re.compile(call.args[0].value), "match" in method
    for text, _ in importlib.import_module("pact_proxy.models.families")._TABLE:
        yield "pact_proxy/models/families.py _TABLE", re.compile(text), False


def shapes_for(pattern: re.Pattern[str]) -> set[Shape]:
    samples = set(re.findall(r"[\w<>/ =-]{2,}", pattern.pattern))

    @settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(strategies.from_regex(pattern, fullmatch=True))
    def collect(sample: str) -> None:
        samples.add(sample[:40])

    with suppress(Exception):  # Hypothesis cannot write for every pattern; its words remain
        collect()
    pieces = {(s[:at], s[at : at + n]) for s in samples for at in range(len(s)) for n in (1, 2)}
    pieces |= {
        ("", s[: at + 1] + gap) for s in samples for at in range(len(s)) for gap in ("", " ")
    }
    starts = {"", *(s[:at] for s in samples for at in (1, len(s) // 2, len(s) - 1))}
    pieces |= {(start, piece) for start in starts for piece in [*"a1 \n._`", "aA", "1.", "a/"]}
    return {(start, piece, "\0") for start, piece in pieces}


def seconds(scan: Scan, shape: Shape, length: int) -> float:
    start, piece, end = shape
    text = start + piece * (length // len(piece)) + end
    signal.setitimer(signal.ITIMER_VIRTUAL, GIVE_UP)
    began = time.thread_time()
    try:
        scan(text)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.thread_time() - began


def growth(scan: Scan, shapes: set[Shape]) -> tuple[float, Shape]:
    """The worst ratio of the long text's time to the short one's."""
    screened, ratios = [], []
    try:
        for shape in sorted(shapes):
            screened.append((seconds(scan, shape, SCREEN), shape))
        for _, shape in sorted(screened)[-10:]:
            short, long = (min(seconds(scan, shape, n) for _ in range(3)) for n in (SHORT, LONG))
            ratios.append((long / max(short, CLOCK_FLOOR), shape))
    except TimeoutError:
        return float("inf"), shape
    return max(ratios)


def read_reply(text: str) -> None:
    for grammar in GRAMMARS:
        parts = record.take_apart(text, grammar)
        record.record_of(parts, known=())
        actions.from_text(parts.action, grammar, replies.CATALOGUE)


def give_up(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    signal.signal(signal.SIGVTALRM, give_up)
    report = Report()
    for slow in map(re.compile, KNOWN_SLOW):
        ratio, _ = growth(slow.findall, shapes_for(slow))
        report.check(f"control {slow.pattern}", f"{ratio:.0f}x", f"over {LIMIT}x", ratio > LIMIT)

    def check(name: str, scan: Scan, shapes: Callable[[], set[Shape]]) -> None:
        if not any(part in name for part in sys.argv[1:] or [""]):
            return
        ratio, shape = growth(scan, shapes())
        report.check(name, f"{ratio:.0f}x on {shape[:2]!a}", f"at most {LIMIT}x", ratio <= LIMIT)

    for name, pattern, anchored in patterns():
        check(name, pattern.match if anchored else pattern.findall, partial(shapes_for, pattern))
    words = replies.WORDS
    pairs = {("", a + b, end) for a in words for b in words for end in ("", "".join(words))}
    check("finding the block", record.find_block, lambda: pairs)
    check("reading a reply", read_reply, lambda: pairs)
    report.exit()


if __name__ == "__main__":
    main()
