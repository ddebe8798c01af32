"""Folds for a model that binds its thinking, by having the provider clear old results.

The provider clears every result before a boundary, except those of the tools that it is told to
spare, and nothing that was sent may change. So the boundary stops before whatever must stay in
place, and the little that is still needed from before it is appended to the newest turn.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pact_proxy.core.draft import Draft
from pact_proxy.core.edits import Clear, Edit, Note
from pact_proxy.core.excerpts import excerpt
from pact_proxy.core.excerpts.handles import has_handles
from pact_proxy.core.providers import tokens
from pact_proxy.core.providers.clearing import PLACEHOLDER_TOKENS
from pact_proxy.core.providers.profile import room_in
from pact_proxy.core.sent import Output, SentTurn
from pact_proxy.core.steps import tiers
from pact_proxy.core.steps.base import Setting, Step
from pact_proxy.core.steps.pace import pace_of
from pact_proxy.core.steps.pricing import best_start
from pact_proxy.core.steps.working_set import WorkingSet

KEPT = "kept"  # the note's topic
HEADING = "[Older results were cleared. These are kept from them, as they were at the time.]"
RECENT = 4  # turns
MIN_GAP = 6  # turns between two batches, unless a tier or the window presses
MIN_BATCH = 4000  # tokens; no excerpt stays, so less is not worth the risk of a re-read
MAX_MOVED = 500  # tokens; a larger output that is still in use holds the boundary back


class Kept(NamedTuple):
    text: str
    size: int
    output: Output | None = None


class Batch(NamedTuple):
    """One place for the boundary. Batches share their lists, and each takes a first part."""

    boundary: int
    saving: int
    outputs: int
    kept: int
    spared_tools: tuple[str, ...]


class ProviderClearing(Step):
    def __init__(self, setting: Setting, draft: Draft) -> None:
        super().__init__(setting, draft)
        self._room = room_in(setting.profile, setting.max_tokens)
        self._working_set = WorkingSet(self.policy, draft)
        self._plain_tools: set[str] = set()  # each has had a result that need not stay in place
        self._last_batch = 0
        self._kept_in: dict[int, list[Kept]] = {}  # by the turn that holds the note
        self._copies: dict[tuple[Output, bool], list[Kept]] = {}

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if not self.setting.clears:
            return
        self._working_set.add(newest)
        results = {output.result.action.tool for output in _results_in(newest)}
        self._plain_tools |= results - _fixed_tools(newest)
        if any(entry.kind in ("user", "result") for entry in newest.facts.turn.entries):
            yield from self._clear(newest.index)

    def _clear(self, now: int) -> Iterator[Edit]:
        draft, profile = self.draft, self.setting.profile
        is_full = bool(self._room and draft.total > self._room)
        limit = self._room if is_full else tiers.limit_passed(draft, profile)
        goals: list[int | None] = [limit] if limit else []
        if now - self._last_batch >= MIN_GAP:
            goals.append(None)  # only if it pays by itself
        for under in goals:
            outputs: list[Output] = []
            kept: list[Kept] = []
            batches = list(self._batches(now, outputs, kept, is_pressed=bool(under)))
            if batches and (batch := self._choose(batches, outputs[0].turn, under, is_full)):
                self._last_batch = now
                yield Clear(outputs[: batch.outputs], batch.boundary, batch.spared_tools)
                if batch.kept:
                    self._kept_in[now] = kept[: batch.kept]
                    yield Note(KEPT, "\n\n".join([HEADING, *(k.text for k in kept[: batch.kept])]))
                return

    def _choose(
        self, batches: list[Batch], first: int, under: int | None, is_full: bool
    ) -> Batch | None:
        draft, profile = self.draft, self.setting.profile
        most = max(batches, key=lambda batch: batch.saving)
        if not under:
            start = best_start({first: most.saving}, draft, profile, pace_of(self.policy).horizon)
            return None if start is None or most.saving < MIN_BATCH else most
        smallest = draft.total - most.saving
        if smallest >= under:
            return None
        size = tiers.size_under(under, smallest)
        if is_full or tiers.pays(draft, profile, under, size):
            return next(batch for batch in batches if draft.total - batch.saving <= size)
        return None

    def _batches(
        self, now: int, outputs: list[Output], kept: list[Kept], is_pressed: bool
    ) -> Iterator[Batch]:
        """Moves the boundary on, turn by turn, and fills the two lists as it goes."""
        stale, spared = set(self._working_set.stale(now)), set(self.draft.spared_tools)
        leaning: set[Output] = set()  # their pointers would dangle, and cannot be written anew
        saving = 0
        for turn in self.draft.turns[self.draft.boundary : now]:
            if turn.collapsed:
                continue
            if (fixed := _fixed_tools(turn) - spared) & self._plain_tools:
                return
            spared |= fixed
            going = [o for o in _results_in(turn) if o.result.action.tool not in spared]
            if not is_pressed and any(self._must_stay(o, o in stale) for o in going):
                return
            for output in going:
                copies = self._copy_of(output, output in stale)
                notes, notes_size = self._notes_in(turn, output)
                kept += [*copies, *notes]
                saving += output.size + notes_size - PLACEHOLDER_TOKENS
                saving -= sum(each.size for each in (*copies, *notes))
                leaning.update(self.draft.leaning_on(output))
            outputs += going
            leaning.difference_update(going)
            if going and not leaning:
                yield Batch(turn.index + 1, saving, len(outputs), len(kept), tuple(sorted(spared)))

    def _must_stay(self, output: Output, is_stale: bool) -> bool:
        working_set = self._working_set
        if is_stale or output.folded or output in working_set.superseded:
            return False
        if working_set.is_spare(output):  # a short answer says how the latest steps went
            return output.turn >= len(self.draft.turns) - RECENT
        return not self._is_moved(output)

    def _is_moved(self, output: Output) -> bool:
        """Whether an output that is still in use goes to the note whole."""
        working_set, result = self._working_set, output.result.same_as or output.result
        if output.folded or output in working_set.superseded or result.kind == "image":
            return False
        if output in working_set.asked_again or result.kind == "plan":
            return True  # they never go stale
        return output.full_size <= MAX_MOVED and not working_set.is_spare(output)

    def _copy_of(self, output: Output, is_stale: bool) -> list[Kept]:
        """Nothing, unless it is in use, or holds what no repeated call would bring back."""
        is_whole = not is_stale and self._is_moved(output)
        if (output, is_whole) not in self._copies:
            result = output.result.same_as or output.result
            has_ids = result.action.does.effect == "unknown" and has_handles(result.lines)
            text = "\n".join(output.result.notes)
            if is_whole:
                text = f"{result.text}\n{text}" if text and output.result.same_as else result.text
            elif has_ids:
                short = excerpt(result, self.draft.topics, output.turn, False, False)
                text = min(result.text, short, key=len)
            copy = f"From `{result.action.label}`:\n{text}"
            source = None if output.result.notes else output
            self._copies[output, is_whole] = [Kept(copy, tokens.count(copy), source)] * bool(text)
        return self._copies[output, is_whole]

    def _notes_in(self, turn: SentTurn, output: Output) -> tuple[list[Kept], int]:
        """Our own notes go with the result that holds them. Also gives their size."""
        notes, total = [], 0
        for topic, (position, text, size) in turn.notes.items():
            if position == output.result.position:
                notes += self._kept_in[turn.index] if topic == KEPT else [Kept(text, size)]
                total += size
        return [note for note in notes if note.output not in self._working_set.superseded], total


def _results_in(turn: SentTurn) -> list[Output]:
    """The provider does not know the output of an action that was written as text."""
    entries = turn.facts.turn.entries
    return [output for output in turn.outputs if entries[output.result.position].call_id]


def _fixed_tools(turn: SentTurn) -> set[str]:
    """Those with a result here that is protected, or holds a block that we cannot read."""
    reply, entries = turn.facts.turn.reply, turn.facts.turn.entries
    plain = {output.result.position for output in turn.outputs if not output.protected}
    fixed = {entry.call_id for at, entry in enumerate(entries) if at not in plain}
    return {call.name for call in (reply.calls if reply else ()) if call.id in fixed}
