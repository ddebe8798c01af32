"""Adds peers' records, and leaves out the oldest when a request would overflow the window."""

import re
from collections.abc import Iterator

from pact_proxy.core.draft import Step
from pact_proxy.core.edits import Edit, Note, Shorten
from pact_proxy.core.sent import SentTurn
from pact_proxy.core.steps.fold import REFILL
from pact_proxy.models import tokens
from pact_proxy.models.profile import room_in

PEERS = "peers"  # the note's topic
# Shares of the window. The gap between them keeps it rare that the cache is broken.
MOST, AFTERWARDS = 0.4, 0.25

_HEADING = re.compile(r"^(?=From )", re.MULTILINE)  # a record's own lines are quoted


class Hearing(Step):
    needs_channel = True

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if peers := newest.facts.turn.peers:
            yield Note(PEERS, peers)


class PeersShare(Step):
    """Before folding, so that the agent's own history does not give way to a crowd of peers."""

    needs_channel = True

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        room = room_in(self.setting.profile, self.setting.max_tokens)
        if room and self.draft.total > room:
            turns = [t for t in self.draft.turns if PEERS in t.notes and not t.collapsed]
            held = sum(map(_size, turns))
            old_limit, new_limit = self._limits(room, held)
            for turn in turns:
                if turn is not newest and held > old_limit:
                    held -= _size(turn)
                    yield Shorten(turn, PEERS, "")
                elif turn is newest and _size(turn) > new_limit:
                    yield Shorten(turn, PEERS, _newest_part(turn.facts.turn.peers, new_limit))

    def _limits(self, room: int, held: int) -> tuple[float, float]:
        """The tokens that all records may keep, and those that have just arrived."""
        return room * AFTERWARDS if held > room * MOST else held, room * MOST


class PeersLastResort(PeersShare):
    """After folding, if that was not enough."""

    def _limits(self, room: int, held: int) -> tuple[float, float]:
        others = self.draft.total - held
        return room * REFILL - others, room - others


def _size(turn: SentTurn) -> int:
    return turn.notes[PEERS][2]


def _newest_part(note: str, limit: float) -> str:
    head, *records = _HEADING.split(note)
    spent, kept = tokens.count(head) + 20, 0  # with the line that says so
    for record in reversed(records):
        spent += tokens.count(record)
        kept += spent <= limit
    notice = f"[{len(records) - kept} earlier records are left out, for lack of room.]\n"
    return "".join([head, notice, *records[-kept:]]) if kept else ""
