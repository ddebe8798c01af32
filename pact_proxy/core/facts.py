"""What is known of a turn. `agents` works these facts out, and steps see nothing else."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from pact_proxy.core.agents.grammars import Grammar
from pact_proxy.core.lines import Lines
from pact_proxy.core.record import Parts
from pact_proxy.core.turns import Turn

# `runs` is a test or a build. Only `reads` is safe to do again.
Effect = Literal["reads", "edits", "runs", "unknown"]
Kind = Literal[
    "source",
    "prose",
    "diff",
    "search",
    "listing",
    "tests",
    "traceback",
    "json",
    "image",
    "plan",
    "unknown",
]
Ending = Literal["well", "badly", "unknown"]
Speaker = Literal["tool", "harness", "person", "subagent"]

_EFFECTS: tuple[Effect, ...] = ("unknown", "runs", "edits", "reads")  # the least safe comes first
_LEADING_CD = re.compile(r"""cd ('[^']*+'|"[^"]*+"|[^\s;&|]++)(?: && |\n(?=.))""")


class Style(NamedTuple):
    tools: bool = False
    grammar: Grammar | None = None
    unknown: bool = False  # a harness runs the replies, in a grammar that we cannot parse

    @property
    def acts(self) -> bool:
        return self.tools or self.grammar is not None


class File(NamedTuple):
    """A path with forward slashes, and the lines that a call asks for."""

    path: str
    first: int = 1  # 0 if unknown
    last: int | None = None


class Meaning(NamedTuple):
    """What a call does. The default claims nothing."""

    effect: Effect = "unknown"
    kind: Kind = "unknown"  # of the output that it asks for
    speaker: Speaker = "tool"
    shows: tuple[File, ...] = ()
    writes: tuple[str, ...] = ()
    is_whole_file: bool = False  # what it writes is all of the file
    numbering: str = ""  # what the tool is known to put between a line's number and its text
    colours: bool = False  # the program is known to colour and redraw its own output
    words: tuple[str, ...] = ()  # any of which may be a path or a URL
    may_relay: bool = False  # nothing is known of the tool, so its result may be someone's words
    is_quiet: bool = False  # it prints nothing, or only its own words, as `cd` and `echo` do
    commands: tuple[str, ...] = ()  # the shell's command lines, as typed
    verbs: tuple[str, ...] = ()  # how each of their parts begins that does more than read
    ticks: str = ""  # the item of a to-do list whose state it sets, and does nothing else to


@dataclass(frozen=True, slots=True)
class Action:
    """A tool call, or an action written as text."""

    tool: str
    label: str  # names it in a few words
    signature: str  # equal for two calls that do the same thing
    body: str  # all the text that it holds
    does: Meaning


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    """An entry that answers an action."""

    position: int
    action: Action
    text: str
    lines: Lines
    kind: Kind
    ending: Ending = "unknown"
    exit_code: int | None = None
    speaker: Speaker = "tool"
    instructs: bool = False  # shows rules, or a document that a person named
    notes: tuple[str, ...] = ()  # the harness's, where they first appear
    same_as: "Result | None" = None  # an "unchanged" stub stands for this earlier result
    closing_notes: tuple[str, ...] = ()  # the harness's, new or not, that end it on their own lines
    is_probe: bool = False  # of the agent's own script, which shows no sign of changing anything

    @property
    def is_confirmed(self) -> bool:
        """An edit that the harness says it made. `sed -i` exits with 0 though nothing matched."""
        is_edit = self.action.does.effect == "edits"
        return is_edit and self.ending == "well" and self.exit_code is None


@dataclass(frozen=True, slots=True)
class Facts:
    index: int
    turn: Turn
    style: Style
    person: str = ""  # what a person says in it
    parts: Parts | None = None  # of the reply; None for the opening and for a prefill
    actions: tuple[Action, ...] = ()
    results: tuple[Result, ...] = ()
    counters: frozenset[str] = frozenset()  # its texts that only count, such as the tokens left
    notes: tuple[str, ...] = ()  # the harness's, outside its results
    skills: tuple[tuple[int, str], ...] = ()  # position and path of each entry that is a skill


def without_cd(command: str) -> tuple[str, str]:
    """The folder to which a command line first changes, as typed, and the rest of it."""
    cd = _LEADING_CD.match(command)
    return (cd[1], command[cd.end() :]) if cd else ("", command)


def combined(parts: Sequence[Meaning]) -> Meaning:
    if len(parts) < 2:
        return parts[0] if parts else Meaning()
    effect = min((part.effect for part in parts), key=_EFFECTS.index)
    # `cd`, `echo` and an edit print nothing of a kind, so they have no say in the output's.
    printing = [p for p in parts if not p.is_quiet and (p.effect != "edits" or p.kind != "unknown")]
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
        not printing,
        tuple(command for part in parts for command in part.commands),
        tuple(verb for part in parts for verb in part.verbs),
    )
