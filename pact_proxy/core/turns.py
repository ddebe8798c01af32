"""The neutral view of a request that every dialect reads into and writes back from, and the
stable names of its turns."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Reply(NamedTuple):
    """What the model produced in one turn."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    signed_reasoning: str | None = None  # the provider checks it, so it is always sent back
    sealed: bool = False  # holds blocks that we do not understand, so it is left alone
    encrypted: int = 0  # characters of signatures, which may hold reasoning that no text shows


class Entry(NamedTuple):
    """One piece of text that the model is given. `other` stands for an image or the like."""

    kind: Literal["system", "user", "result", "other"]
    text: str = ""
    call_id: str = ""
    failed: bool = False
    width: int = 0  # of an image
    height: int = 0


class Turn(NamedTuple):
    """A reply and all that answers it. The opening, turn 0, has no reply."""

    reply: Reply | None
    entries: tuple[Entry, ...]
    peers: str = ""  # records of other agents that arrive with this turn
    clearable: bool = False  # the provider may clear its results or its calls' arguments
    lapsed: bool = False  # the cache had lapsed before the request that ended in this turn


class Request(NamedTuple):
    turns: list[Turn]
    tools: str = ""  # the schemas as JSON
    max_tokens: int = 0
    structured: bool = False  # the reply must fit a schema, so there is no room for a block


class Form(NamedTuple):
    """How a turn is sent. The default sends it as it came."""

    text: str | None = None
    drop_reasoning: bool = False
    entries: tuple[tuple[int, str], ...] = ()  # position and new text, which may replace an image
    collapsed: bool = False
    drop_thinking: bool = False  # signed reasoning, which a hand-over has voided


UNCHANGED = Form()


def with_lapses(turns: Sequence[Turn], seconds: Sequence[float], lifetime: float) -> list[Turn]:
    """`seconds` has the time of the request that ended in each turn. They are matched from the
    newest back, because a provider's own compaction takes the oldest turns out of our view."""
    marked = list(turns)
    for back, (later, earlier) in enumerate(pairwise(reversed(seconds)), 1):
        if back < len(marked) and later - earlier > lifetime:
            marked[-back] = marked[-back]._replace(lapsed=True)
    return marked


def as_sent(turn: Turn, form: Form) -> Turn | None:
    """The turn that the model reads, or None if it has left the request."""
    if form.collapsed:
        return None
    reply = turn.reply
    if reply and form.text is not None:
        reply = reply._replace(text=form.text)
    if reply and form.drop_reasoning:
        reply = reply._replace(reasoning="")
    if reply and form.drop_thinking:
        reply = reply._replace(reasoning="", signed_reasoning=None, encrypted=0)
    entries = list(turn.entries)
    for position, text in form.entries:
        entries[position] = entries[position]._replace(text=text, width=0, height=0)
    return Turn(reply, tuple(entries))


def well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no UTF-8 holds. All text that comes out of
    JSON passes through here, so nothing further in need mind that."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def fingerprint(*parts: str) -> str:
    """This and the names below are part of the stored format."""
    framed = "".join([f"{len(part)}:{part}" for part in parts])
    return hashlib.sha256(framed.encode()).hexdigest()[:24]


def reply_fingerprint(reply: Reply) -> str:
    """Leaves out reasoning, which some agents send back only for a while."""
    return fingerprint(reply.text, *(field for call in reply.calls for field in call))


def words_fingerprint(reply: Reply) -> str:
    """The same for a streamed reply and for its copy in the agent's history."""
    return fingerprint("".join(reply.text.rpartition("</think>")[2].split()))


def turn_names(turns: list[Turn]) -> list[str]:
    """A turn keeps its name when the agent edits old output or removes other turns."""
    seen: Counter[str] = Counter()
    names = []
    for turn in turns:
        name = reply_fingerprint(turn.reply) if turn.reply else turn_fingerprint(turn)
        seen[name] += 1
        names.append(f"{name}.{seen[name]}")
    return names


def turn_fingerprint(turn: Turn) -> str:
    parts = []
    if reply := turn.reply:
        parts = [reply_fingerprint(reply), reply.reasoning, reply.signed_reasoning or ""]
    for entry in turn.entries:
        parts += entry.kind, entry.text, "" if entry.kind == "other" else entry.call_id
    return fingerprint(*parts)
