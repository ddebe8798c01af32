"""Chooses the whole turns that leave. They go with a fold, in one break of the cache."""

from bisect import bisect_left
from collections.abc import Callable, Container
from functools import cached_property

from pact_proxy.core import prose
from pact_proxy.core.draft import View
from pact_proxy.core.edits import Collapse, Supersede
from pact_proxy.core.excerpts.handles import has_handles, has_labels
from pact_proxy.core.excerpts.log import Log, superseded_note
from pact_proxy.core.facts import Action
from pact_proxy.core.lines import covers, plain
from pact_proxy.core.policy import Policy
from pact_proxy.core.sent import LOG, Output, SentTurn
from pact_proxy.core.steps.working_set import pace_of
from pact_proxy.models import tokens

MIN_SCRIPT_SAVING = 100  # tokens

MIN_SCRIPT = 400  # characters
RECENT_SCRIPTS = 20


class Collapsing:
    def __init__(
        self, policy: Policy, draft: View, room: int | None, excerpt: Callable[[Output], str]
    ) -> None:
        self._draft, self._room, self._excerpt = draft, room, excerpt
        self._pace, self._age = pace_of(policy), policy.collapse_after_turns
        self._departures = Departures(draft, self._pace.repeated)
        self._notes: dict[SentTurn, tuple[str, int]] = {}

    def add(self, newest: SentTurn) -> None:
        self._departures.add(newest)

    def for_price(
        self, now: int, since: int, may_go: Callable[[Output], bool]
    ) -> tuple[list[SentTurn], dict[SentTurn, int]]:
        """The turns that may leave for their age, and those that a later one superseded, each
        with the turn that would tell of it."""
        departures, oldest_kept = self._departures, now - self._age + 1 if self._age else 0
        spare = [
            turn
            for turn in departures.candidates(now, since)
            if turn in departures.superseded or turn.index < oldest_kept
            if all(map(may_go, turn.outputs))
        ]
        old = [t for t in spare if t.index < oldest_kept and not departures.is_precious(t)]
        return old, {
            turn: host.index
            for turn in spare
            if turn in departures.superseded and (host := self._draft.note_host(turn))
            if self.saving(turn) >= MIN_SCRIPT_SAVING
        }

    def to_fit(self, now: int, limit: int, needed: Container[Output] | None) -> list[SentTurn]:
        """The oldest. Unless `needed` is None, it spares those outputs and all that is precious."""
        excess, found = self._draft.total - limit, []
        for turn in self._departures.candidates(before=now):
            if excess <= 0:
                break
            if needed is None or not (
                any(output in needed for output in turn.outputs)
                or self._departures.is_precious(turn)
            ):
                found.append(turn)
                excess -= turn.size
        return found

    def saving(self, superseded: SentTurn) -> int:
        return superseded.size - self._note(superseded)[1]

    def supersede(self, turn: SentTurn) -> Supersede:
        return Supersede(turn, self._note(turn)[0])

    def collapse(self, turns: list[SentTurn]) -> Collapse:
        for turn in turns:
            self._log.add(turn)
        return Collapse(turns, self._log.text())

    @cached_property
    def _log(self) -> Log:
        return Log(self._room)

    def _note(self, turn: SentTurn) -> tuple[str, int]:
        if turn not in self._notes:
            results = [min(o.result.text, self._excerpt(o), key=len) for o in turn.outputs]
            later = self._departures.superseded[turn] if self._pace.keeps_differences else None
            note = superseded_note(turn, later, results)
            self._notes[turn] = note, tokens.count(note)
        return self._notes[turn]


class Departures:
    def __init__(self, draft: View, repeated: float) -> None:
        self._draft, self._repeated = draft, repeated
        self._movable: list[SentTurn] = []  # hold only an action and its plain output
        self._precious: dict[SentTurn, bool] = {}  # few runs ever ask
        self.superseded: dict[SentTurn, Action] = {}  # and by what
        self._plans: dict[str, SentTurn] = {}  # the newest in prose, and the newest by tool
        self._files_run: set[str] = set()
        self._scripts: list[tuple[SentTurn, set[str]]] = []

    def add(self, newest: SentTurn) -> None:
        facts = newest.facts
        if not facts.parts or newest.record is None:
            return
        said = facts.parts.prose
        if "\n" in said and any(map(prose.is_plan, prose.passages(said))):
            self._plans["prose"] = newest
        if any(result.kind == "plan" for result in facts.results):
            self._plans["tool"] = newest
        for action in facts.actions:
            if action.does.effect in ("runs", "unknown"):
                self._files_run.update(word.rpartition("/")[2] for word in action.does.words)
        self._note_script(newest)
        if self._must_stay(newest):
            return
        self._movable.append(newest)

    def is_precious(self, turn: SentTurn) -> bool:
        """Whether it holds what the log would lose, so that only a full window takes it."""
        if turn not in self._precious:
            said = turn.facts.parts.prose if turn.facts.parts else ""
            self._precious[turn] = any(map(prose.is_conclusion, prose.passages(said))) or any(
                has_handles(result.lines) or (not result.is_probe and has_labels(result.lines))
                for result in turn.facts.results
                if result.action.does.effect == "unknown"
            )
        return self._precious[turn] or any(
            _concludes(note) or has_handles(plain(note)) for note, _ in turn.stands_for
        )

    def candidates(self, before: int, since: int = 0) -> list[SentTurn]:
        if not any(entry.kind == "user" for entry in self._draft.turns[0].facts.turn.entries):
            return []  # the log would have nowhere to stand
        plans = self._plans.values()
        turns = self._movable[bisect_left(self._movable, since, key=lambda turn: turn.index) :]
        turns = [turn for turn in turns if not turn.collapsed and LOG not in turn.notes]
        return [turn for turn in turns if turn.index < before and turn not in plans]

    def _must_stay(self, newest: SentTurn) -> bool:
        turn, earlier = newest.facts.turn, self._draft.turns[-2].facts
        # Claude and Gemini check the reasoning that opens a tool loop.
        opens_loop = not earlier.turn.reply or any(
            entry.kind == "user" and entry.text not in earlier.counters
            for entry in earlier.turn.entries
        )
        follows_person = earlier.index and earlier.person and earlier.person not in earlier.counters
        answers = {output.result.position for output in newest.outputs}
        others = [entry.text for at, entry in enumerate(turn.entries) if at not in answers]
        others += [note for output in newest.outputs for note in output.result.notes]
        signed = turn.reply and turn.reply.signed_reasoning is not None
        return bool(
            newest.notes
            or not newest.facts.counters.issuperset(others)
            or (signed and opens_loop and newest.facts.style.tools)
            or (follows_person and newest.text)
            or any(output.protected for output in newest.outputs)
        )

    def _note_script(self, newest: SentTurn) -> None:
        actions = newest.facts.actions
        if len(actions) != 1 or len(actions[0].body) < MIN_SCRIPT:
            return
        rows = {row.strip() for row in actions[0].body.split("\n") if len(row.strip()) > 10}
        for turn, old in self._scripts[-RECENT_SCRIPTS:]:
            if covers(rows, old, self._repeated) and self._is_done_with(turn, actions[0]):
                self.superseded.setdefault(turn, actions[0])
        # An edit of part of a file is not redone by a later one that quotes it.
        if actions[0].does.effect != "edits" or actions[0].does.is_whole_file:
            self._scripts.append((newest, rows))

    def _is_done_with(self, turn: SentTurn, later: Action) -> bool:
        """A file that only resembles a later one, and was never run, may be the work itself."""
        written = turn.facts.actions[0].does.writes
        return all(
            p in later.does.writes or p.rpartition("/")[2] in self._files_run for p in written
        )


def _concludes(note: str) -> bool:
    """The rest of a superseded turn's note is output, which is no prose of the model's."""
    return "\nYou said: " in note
