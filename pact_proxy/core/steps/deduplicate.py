"""Asks for pointers in new output, except where the model could not read them or might loop."""

from collections.abc import Iterator

from pact_proxy.core.draft import Setting, Step, View
from pact_proxy.core.edits import Deduplicate, Edit
from pact_proxy.core.pointers import to_note
from pact_proxy.core.repeats import NEARBY
from pact_proxy.core.sent import Output, Pointers, SentTurn

LONG_NOTE = 240  # characters; a shorter one is repeated in full


class Deduplication(Step):
    def __init__(self, setting: Setting, draft: View) -> None:
        super().__init__(setting, draft)
        self._edit_failed = False
        self._notes: dict[str, str | None] = {}  # by their pointer; None if it could mean several
        self._in_full: dict[str, int] = {}  # the last turn that spelled out each note

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if not self.policy.shortens_new_output:
            return
        for note in newest.facts.notes:  # such as a reminder beside a person's words
            if self._notes.setdefault(to_note(note), note) != note:
                self._notes[to_note(note)] = None
        for output in newest.outputs:
            result = output.result
            self._learn_notes(output, newest)
            if result.kind != "image" and not result.same_as:
                allowed = self._pointers_for(output)
                known = self._known_notes(output) if allowed != "none" else ()
                yield Deduplicate(output, allowed, known)
            if result.action.does.effect == "edits":
                self._edit_failed = result.ending == "badly"
            elif result.action.does.shows:
                self._edit_failed = False

    def _learn_notes(self, output: Output, newest: SentTurn) -> None:
        """Only the first copy of a note is sure to stay in the request."""
        for note in output.result.notes:
            stays = note in output.result.closing_notes and not newest.facts.turn.clearable
            pointer = to_note(note)
            self._notes[pointer] = (
                note if stays and self._notes.get(pointer, note) == note else None
            )
            self._in_full[note] = output.turn

    def _known_notes(self, output: Output) -> tuple[str, ...]:
        result, known = output.result, list[str]()
        if result.action.does.shows and not any(result.lines.numbers):
            return ()  # what looks like a note may be the end of the file
        for note in result.closing_notes:
            if len(note) < LONG_NOTE or note in result.notes or self._notes[to_note(note)] != note:
                continue
            if output.turn - self._in_full[note] <= NEARBY:
                known.append(note)
            else:  # a harness repeats a note to keep it in mind
                self._in_full[note] = output.turn
        return tuple(known)

    def _pointers_for(self, output: Output) -> Pointers:
        result, does = output.result, output.result.action.does
        if output.protected or result.kind == "plan":
            return "none"
        if self._edit_failed or (does.effect == "edits" and result.ending == "badly"):
            return "none"
        if output.earlier and not output.earlier.is_whole:
            return "none"  # it asks again for what it was not shown
        is_view = result.kind in ("source", "prose") or (does.shows and result.kind == "json")
        return "one" if is_view else "runs"
