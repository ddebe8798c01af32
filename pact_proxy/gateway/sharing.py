"""An agent's part in a channel: it hears its peers' records, and publishes its own."""

from typing import NamedTuple

from pact_proxy.core.agents.grammars import Grammar
from pact_proxy.core.record import shareable_record, spoken_parts
from pact_proxy.core.turns import (
    Reply,
    Turn,
    fingerprint,
    turn_fingerprint,
    turn_names,
    words_fingerprint,
)
from pact_proxy.store.channels import Answered, Channel
from pact_proxy.store.runs import Place
from pact_proxy.store.schema import Published, Written

MAX_RECORD = 4000  # characters
MAX_ELABORATION = 16_000


class Membership(NamedTuple):
    channel: str
    agent: str  # empty if the client gave no name


class Member:
    def __init__(self, channel: Channel, agent: str, place: Place, began: float) -> None:
        self._channel, self._place, self._began = channel, place, began
        self._agent = agent or f"agent-{place.root[:6]}"

    def hear(self, turns: list[Turn]) -> list[list[Published]]:
        """The records that arrive with each turn."""
        names, heard = _turn_names(turns), []
        if names:
            reply = turns[len(names) - 1].reply
            words = words_fingerprint(reply) if reply else ""
            heard = self._channel.hear(self._place, self._agent, names, words)
        return heard + [[] for _ in turns[len(names) :]]

    def publish(
        self,
        turns: list[Turn],
        reply: Reply,
        grammar: Grammar | None,
        with_elaboration: bool,
        written: Written | None = None,
    ) -> None:
        """`turns` is the request that `reply` answers."""
        record = shareable_record(reply, grammar)[:MAX_RECORD]
        prose = spoken_parts(reply, grammar).prose if with_elaboration else ""
        elaboration = "" if prose == record else prose[-MAX_ELABORATION:]
        request, newest = fingerprint(*map(turn_fingerprint, turns)), _turn_names(turns)[-1:]
        answered = Answered(request, "".join(newest), words_fingerprint(reply), self._began)
        message = Published(0, self._agent, record, elaboration, written)
        self._channel.publish(self._place, answered, message)


def _has_text(turn: Turn) -> bool:
    return any(entry.kind in ("user", "result") for entry in turn.entries)


def _turn_names(turns: list[Turn]) -> list[str]:
    # A prefill, or a turn of images alone, has no text to which records could be added.
    roomy = (at for at in reversed(range(len(turns))) if _has_text(turns[at]))
    return turn_names(turns[: next(roomy, -1) + 1])
