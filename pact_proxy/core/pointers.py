"""The wording of a pointer: which lines are left out, and where the request shows them."""

from typing import NamedTuple

QUOTE = 28
CALL = -1  # the position of a turn's actions, which stand before its outputs


class Origin(NamedTuple):
    """Where text stands. Origins sort in the order of the request."""

    turn: int
    position: int
    label: str


class Start(NamedTuple):
    """The line of the source at which a repeat begins."""

    content: str
    number: int | None
    at_top: bool


def to_source(numbers: list[int | None], here: Origin, there: Origin, first: Start) -> str:
    """Stands for the lines with these `numbers`, which repeat the text of `there`."""
    these = f"{len(numbers)} line{'s' * (len(numbers) > 1)}"
    if numbers[0] is not None:
        these = f"lines {numbers[0]}-{numbers[-1]}"
    if first.number is None:
        where = ", from the top" if first.at_top else f', from "{first.content.strip()[:QUOTE]}"'
    else:
        where = "" if first.number == numbers[0] else f", from its line {first.number}"
    return f"[{these} same as {_name(here, there)}{where}]"


def to_lines_above(period: int, times: int) -> str:
    above = "line above repeats" if period == 1 else f"{period} lines above repeat"
    return f"[the {above} {times} more times]"


def _name(here: Origin, there: Origin) -> str:
    # The same command may have run several times, so its name alone is not enough.
    back = here.turn - there.turn
    when = f"{back} turn{'s' * (back > 1)} back" if back else "just above"
    kind = "call" if there.position == CALL else "output"
    if there.label == here.label:
        return f"this command's {kind} {when}" if back else f"the {kind} {when}"
    return f"`{there.label}` {kind} {when}"
