"""The request as it will be sent. A step gets a view of it, and it applies the step's edits."""

import weakref
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from pact_proxy.core.agents.profile import AgentProfile
from pact_proxy.core.edits import (
    Cause,
    Collapse,
    Deduplicate,
    Edit,
    Fold,
    HandOver,
    Note,
    Rewrite,
    Shorten,
    Skip,
    Supersede,
    Trim,
)
from pact_proxy.core.facts import Facts, Result
from pact_proxy.core.names import Topics
from pact_proxy.core.pointers import Upkeep
from pact_proxy.core.policy import Policy
from pact_proxy.core.rereads import RECALL_TOOL, offers_recall
from pact_proxy.core.sent import LOG, Output, SentTurn, count_reasoning
from pact_proxy.core.turns import Form
from pact_proxy.models import tokens
from pact_proxy.models.profile import ModelProfile


class Setting(NamedTuple):
    """All that compaction depends on besides the turns."""

    policy: Policy
    profile: ModelProfile
    tools: str = ""
    max_tokens: int = 0
    in_channel: bool = False
    agents: tuple[AgentProfile, ...] = ()  # the user's own


class HandedOver(NamedTuple):
    """A hand-over that a request holds."""

    turn: int  # the newest of the request that made it
    why: Cause
    tokens: int  # that it removed, by our count
    turns: int  # that left
    drops_thinking: bool


class View(Protocol):
    """All that a step may know of the draft. To change it, the step yields an edit."""

    @property
    def turns(self) -> Sequence[SentTurn]: ...

    @property
    def sizes(self) -> Sequence[int]: ...

    @property
    def total(self) -> int: ...

    @property
    def topics(self) -> Topics: ...

    @property
    def can_recall(self) -> bool: ...

    def was_an_end(self, turn: int) -> bool: ...

    def note_host(self, turn: SentTurn) -> SentTurn | None: ...

    def leaning_on(self, output: Output) -> Sequence[Output]: ...


class Step(ABC):
    """One for each conversation. It may remember earlier turns, and never sees a later one."""

    needs_channel = False

    def __init__(self, setting: Setting, draft: View) -> None:
        self.setting, self.policy, self.draft = setting, setting.policy, draft

    @abstractmethod
    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        """Called as each turn arrives. An edit is applied before the next is asked for."""


class Draft:
    def __init__(self, setting: Setting) -> None:
        self.turns: list[SentTurn] = []
        self.forms: list[Form] = []
        self.sizes: list[int] = []
        self.total = tokens.count(setting.tools)
        self.can_recall = RECALL_TOOL in setting.tools
        self.topics = Topics()
        self.skipped: dict[str, None] = {}
        self.hand_overs: tuple[HandedOver, ...] = ()
        self.broke_cache = False  # the newest turn's edits changed text that was already sent
        self.same_turns = 0  # at its start, that those edits left as they were
        self._policy, self._image_rate = setting.policy, setting.profile.image_rate
        # With no cycle, an idle conversation is freed at once.
        self._pointers = Upkeep(self.turns, partial(Draft._set_text, weakref.proxy(self)))
        self._ends: list[int] = []  # turns at which a request ended that is still our prefix

    def append(self, facts: Facts) -> SentTurn:
        protected = [self._is_protected(result) for result in facts.results]
        turn = SentTurn(facts, protected, self._image_rate)
        self._ends.append(turn.index)
        self.turns.append(turn)
        self.forms.append(turn.form())
        self.sizes.append(0)
        self.broke_cache, self.same_turns = False, turn.index
        self.can_recall |= any(map(offers_recall, facts.turn.entries))
        self.topics.add(facts)
        self._pointers.add(turn)
        self._refresh(turn)
        return turn

    def apply(self, edit: Edit) -> None:
        newest = self.turns[-1]
        match edit:
            case Rewrite():
                self._rewrite(newest, edit)
            case Note():
                self._add_note(newest, edit)
            case Shorten(turn, topic, text):
                self._shorten(turn, topic, text)
            case Trim(output, shown):
                output.lines = shown
                self._set_text(output, shown.text_of(shown.shown))
            case Deduplicate():
                self._pointers.deduplicate(edit)
            case Fold(excerpts):
                self._fold(excerpts)
            case Collapse(turns, log):
                self._remove(turns)
                self._add_note(self.turns[0], Note(LOG, log))
            case Supersede(turn, note):
                self._supersede(turn, note)
            case HandOver():
                self._hand_over(edit)
            case Skip(reason):
                self.skipped[reason] = None
        self._pointers.mend()

    def was_an_end(self, turn: int) -> bool:
        """Whether an earlier request was exactly this one up to `turn`, and so is in the cache."""
        at = bisect_left(self._ends, turn)
        return self._ends[at : at + 1] == [turn]

    def note_host(self, turn: SentTurn) -> SentTurn | None:
        """The turn just before, if it ends in output that can tell of this one's removal."""
        earlier = (self.turns[at] for at in range(turn.index - 1, 0, -1))
        host = next((other for other in earlier if not other.collapsed), None)
        return host if host and host.note_position is not None and LOG not in host.notes else None

    def leaning_on(self, output: Output) -> list[Output]:
        """The outputs that would grow again if this one left."""
        return self._pointers.leaning_on(output)

    def _is_protected(self, result: Result) -> bool:
        is_pinned = self._policy.protects(result.action.tool, result.action.does.words)
        return result.speaker != "tool" or result.instructs or is_pinned

    def _refresh(self, turn: SentTurn) -> None:
        form = turn.form()
        if form != self.forms[turn.index] and turn is not self.turns[-1]:
            self.broke_cache, self.same_turns = True, min(self.same_turns, turn.index)
            del self._ends[bisect_left(self._ends, turn.index) : -1]
        self.total += turn.size - self.sizes[turn.index]
        self.forms[turn.index], self.sizes[turn.index] = form, turn.size

    def _set_text(self, output: Output, text: str) -> None:
        if text != output.text and text.strip():
            output.text, output.size = text, tokens.count(text)
            self._refresh(self.turns[output.turn])

    def _rewrite(self, turn: SentTurn, edit: Rewrite) -> None:
        reply, turn.record = turn.facts.turn.reply, edit.record
        if not reply or (edit.text == turn.text and not edit.drop_reasoning):
            return
        size = tokens.count(edit.text) + (0 if edit.drop_reasoning else count_reasoning(reply))
        if size <= turn.reply_size:
            turn.text, turn.drop_reasoning, turn.reply_size = edit.text, edit.drop_reasoning, size
            self._refresh(turn)

    def _add_note(self, turn: SentTurn, note: Note) -> None:
        kinds = {entry.kind: at for at, entry in enumerate(turn.facts.turn.entries)}
        position = next((kinds[k] for k in (note.prefer, "user", "result") if k in kinds), None)
        if position is not None:
            turn.notes[note.topic] = position, note.text, tokens.count(note.text) + 1
            self._refresh(turn)

    def _shorten(self, turn: SentTurn, topic: str, text: str) -> None:
        if text:
            turn.notes[topic] = turn.notes[topic][0], text, tokens.count(text) + 1
        else:
            del turn.notes[topic]
        self._refresh(turn)

    def _fold(self, excerpts: Mapping[Output, str]) -> None:
        for output, excerpt in excerpts.items():
            self._pointers.retire(output)
            self._set_text(output, excerpt)

    def _hand_over(self, edit: HandOver) -> None:
        before = self.total
        if edit.turns:
            self._remove(edit.turns)
        self._fold(edit.stubs)
        for turn, log in edit.logs.items():
            if (position := turn.note_position) is not None:
                turn.stands_for = []  # the log tells of those turns too
                turn.notes[LOG] = position, log, tokens.count(log) + 1
                self._refresh(turn)
        for turn, position, text in edit.skills:
            turn.replace(position, text)
            self._refresh(turn)
        for turn in edit.thinking:
            turn.drop_thinking = True
            self._refresh(turn)
        self._pointers.mend()
        made = self.turns[-1].index, edit.why, before - self.total, len(edit.turns)
        self.hand_overs += (HandedOver(*made, drops_thinking=bool(edit.thinking)),)

    def _supersede(self, turn: SentTurn, note: str) -> None:
        if host := self.note_host(turn):
            self._remove([turn])
            host.stands_for += [(note, tokens.count(note) + 1), *turn.stands_for]
            self._refresh(host)

    def _remove(self, turns: Sequence[SentTurn]) -> None:
        for turn in turns:
            turn.collapsed = True
            self._refresh(turn)
        self._pointers.remove(turns)
