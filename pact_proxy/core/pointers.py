"""The wording of a pointer: which lines are left out, and where the request shows them."""

from typing import NamedTuple

from pact_proxy.core.lines import Line

QUOTE = 28
CALL = -1  # the position of a turn's actions, which stand before its outputs


class Origin(NamedTuple):
    """Where text stands. Origins sort in the order of the request."""

    turn: int
    position: int
    label: str


def to_source(run: list[Line], here: Origin, there: Origin, first: Line, at_top: bool) -> str:
    """Stands for `run`, which repeats the text of `there` from its line `first` on."""
    these = f"{len(run)} line{'s' * (len(run) > 1)}"
    if run[0].number is not None:
        these = f"lines {run[0].number}-{run[-1].number}"
    if first.number is None:
        where = ", from the top" if at_top else f', from "{first.content.strip()[:QUOTE]}"'
    else:
        where = "" if first.number == run[0].number else f", from its line {first.number}"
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
