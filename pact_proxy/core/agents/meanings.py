"""What several commands or calls do when they make one action."""

from collections.abc import Sequence
from typing import get_args

from pact_proxy.core.facts import Effect, Kind, Meaning

_EFFECTS: tuple[Effect, ...] = ("unknown", "runs", "edits", "reads")  # the least safe comes first


def combined(parts: Sequence[Meaning]) -> Meaning:
    if len(parts) < 2:
        return parts[0] if parts else Meaning()
    effect = min((part.effect for part in parts), key=_EFFECTS.index)
    # `cd`, `echo` and an edit print nothing of a kind, so they have no say in the output's.
    printing = [
        p for p in parts if p.kind != "unknown" or p.effect == "unknown" or p.colours or p.shows
    ]
    kinds: list[Kind] = [part.kind for part in printing]
    kind: Kind = min(kinds or ["unknown"], key=get_args(Kind).index)
    if "unknown" in kinds and kind in ("search", "listing"):
        kind = "unknown"
    numberings = {part.numbering for part in printing}
    return Meaning(
        effect,
        kind,
        next((part.speaker for part in parts if part.speaker != "tool"), "tool"),
        tuple(file for part in parts for file in part.shows),
        tuple(path for part in parts for path in part.writes),
        any(part.is_whole_file for part in parts),
        numberings.pop() if len(numberings) == 1 else "",
        bool(printing) and all(part.colours for part in printing),
        tuple(word for part in parts for word in part.words),
        any(part.may_relay for part in parts),
    )
