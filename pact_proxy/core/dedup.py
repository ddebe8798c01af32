"""Replaces text that the request already shows with a pointer to it."""

from collections.abc import Iterator
from dataclasses import dataclass

from pact_proxy.core.lines import Line, is_error

RUN_LINES = 3
LONG_LINE = 400  # one such line counts as a run: JSON results hold a whole file in one
MIN_GAIN = 80  # characters that a pointer must save
QUOTE = 40


@dataclass(eq=False, slots=True)
class Source:
    """Text that stands in the request word for word."""

    order: tuple[int, int]  # turn, then position in it
    name: str
    lines: list[Line | None]  # None where a pointer stands, so no pointer names another
    in_request: bool = True


class Index:
    def __init__(self) -> None:
        self._places: dict[int | str, tuple[Source, int]] = {}

    def add(self, source: Source) -> None:
        contents = [line.content if line else None for line in source.lines]
        for at, key in _keys(contents):
            self._places[key] = source, at

    def remove(self, source: Source) -> None:
        for _, key in _keys([line.content if line else None for line in source.lines]):
            if key in self._places and self._places[key][0] is source:
                del self._places[key]
        source.in_request, source.lines = False, []

    def deduplicate(
        self, lines: list[Line], order: tuple[int, int], kept: set[str], needs_numbers: bool
    ) -> tuple[str, list[Line | None], list[Source]]:
        """The new text, the lines that are still in it, and the sources that it points to."""
        contents = [
            None if line.shown in kept or is_error(line.shown) else line.content for line in lines
        ]
        shown: list[str] = []
        standing: list[Line | None] = []
        sources: list[Source] = []
        done = 0
        for at, key in _keys(contents):
            source, start = self._places.get(key, (None, 0))
            if at < done or not source or source.order >= order:
                continue
            run = lines[at : at + _run_length(lines, contents, at, source, start, needs_numbers)]
            pointer = _pointer(run, source, start, order[0])
            if pointer and sum(len(line.shown) + 1 for line in run) >= len(pointer) + MIN_GAIN:
                shown += [*(line.shown for line in lines[done:at]), pointer]
                standing += [*lines[done:at], None]
                sources.append(source)
                done = at + len(run)
        shown += [line.shown for line in lines[done:]]
        return "\n".join(shown), standing + lines[done:], sources


def _keys(contents: list[str | None]) -> Iterator[tuple[int, int | str]]:
    for at, content in enumerate(contents):
        if content and len(content) >= LONG_LINE:
            yield at, content
        elif content and not content.isspace():
            window = tuple(contents[at : at + RUN_LINES])
            if len(window) == RUN_LINES and None not in window:
                yield at, hash(window)


def _run_length(
    lines: list[Line],
    contents: list[str | None],
    at: int,
    source: Source,
    start: int,
    needs_numbers: bool,
) -> int:
    first = lines[at].number
    length = 0
    for step in range(min(len(lines) - at, len(source.lines) - start)):
        line, other = lines[at + step], source.lines[start + step]
        if not other or contents[at + step] != other.content:
            break
        if line.number != (None if first is None else first + step):
            break
        if needs_numbers and line.number is not None and other.number is None:
            break  # the agent may be reading it again just to learn the line numbers
        if line.content.strip():
            length = step + 1
    return length


def _pointer(run: list[Line], source: Source, start: int, turn: int) -> str:
    origin = source.lines[start]
    if not run or not origin:
        return ""
    first, last = run[0], run[-1]
    these = f"{len(run)} line{'s' * (len(run) > 1)}"
    if first.number is not None:
        these = f"lines {first.number}-{last.number}"
    if origin.number is None:
        where = f', from "{first.content.strip()[:QUOTE]}" to "{last.content.strip()[-QUOTE:]}"'
    elif origin.number == first.number:
        where = ""
    else:
        where = f", from its line {origin.number}"
    # The same command may have run several times, so its name alone is not enough.
    back = turn - source.order[0]
    when = f"{back} turn{'s' * (back > 1)} back" if back else "just above"
    return f"[{these} same as in {source.name} {when}{where}]"
