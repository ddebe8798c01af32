"""Queues requests and their amounts for the store, under the conversations that they belong to."""

import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from pact_proxy.core.turns import Reply
from pact_proxy.gateway.receipt import Filing, Receipt
from pact_proxy.store import ledger, runs, stints, tombstones
from pact_proxy.store.answers import Answer
from pact_proxy.store.base import Change, Remove
from pact_proxy.store.conversations import About, Arrival
from pact_proxy.store.runs import Place
from pact_proxy.store.storage import Storage
from pact_proxy.store.twins import Twins, marks_of


class _Written(NamedTuple):
    conversation: str
    tenant: str
    began: float


class _Answered(NamedTuple):
    filing: Filing
    answer: Answer
    may_wait: bool = True


class _Reread(NamedTuple):
    receipt: Receipt
    amounts: dict[str, float]
    on_booked: Callable[[], None]
    claimant: str


class Recorder:
    def __init__(self, storage: Storage) -> None:
        self._store, self._writer, self._ttl = storage.store, storage.writer, storage.ttl
        self._conversations, self._spending = storage.conversations, storage.spending
        self._twins = Twins(storage.store, storage.ttl)

    def save(self, filing: Filing, arrival: Arrival, replies: Sequence[Reply]) -> None:
        tokens = arrival.sent.tokens_before if arrival.transcript else 0
        self._writer.submit(self._draft_requests, (filing, arrival), tokens)
        for source, reply in zip(filing.place.earlier, replies, strict=False):
            # A drafter of its own runs after all that was submitted before it has been written.
            mover = partial(self._draft_move, source, arrival.about, marks_of(reply))
            self._writer.submit(mover, filing)

    def note_reply(self, filing: Filing, reply: Reply) -> None:
        self._writer.submit(self._draft_replies, (filing, marks_of(reply)))

    def keep_answer(self, filing: Filing, answer: Answer) -> None:
        self._submit_answer(_Answered(filing, answer))

    def _submit_answer(self, answered: _Answered) -> None:
        reply = answered.answer.reply or Reply()
        texts = reply.text, reply.reasoning, *(call.arguments for call in reply.calls)
        self._writer.submit(self._draft_answers, answered, sum(map(len, texts)) // 4)

    def book(self, receipt: Receipt, amounts: dict[str, float]) -> None:
        self._writer.submit(self._draft_amounts, (receipt, amounts))
        dollars = amounts.get("cost", 0) + amounts.get("assumed_cost", 0)
        tokens = amounts.get("input_tokens", 0) + amounts.get("output_tokens", 0)
        if dollars or tokens:
            self._spending.charge(receipt.key, dollars, tokens, datetime.now(UTC))

    def book_rereads(
        self, receipt: Receipt, amounts: dict[str, float], on_booked: Callable[[], None]
    ) -> None:
        """Unless some replica has booked those of this turn, as when a client sends it again."""
        reread = _Reread(receipt, amounts, on_booked, secrets.token_hex(4))
        self._writer.submit(self._draft_rereads, reread)

    def _draft_rereads(self, rereads: list[_Reread]) -> list[Change]:
        first = []
        for each in rereads:
            [place] = self._places([each.receipt.filing]) if each.receipt.filing else [None]
            turn, claim = each.receipt.last_turn, self._conversations.claim_rereads
            if not place or claim(place.conversation, turn, each.claimant):
                first.append(each)
        changes = self._draft_amounts([(each.receipt, each.amounts) for each in first])
        for each in first:
            each.on_booked()
        return changes

    def _draft_requests(self, requests: list[tuple[Filing, Arrival]]) -> list[Change]:
        places = self._places([filing for filing, _ in requests])
        arrivals, changes = [], list[Change]()
        for (filing, arrival), place in zip(requests, places, strict=True):
            if not place:
                changes.append(Remove(f"latents:{filing.place.conversation}"))
                continue
            id = place.conversation
            arrivals.append((id, arrival._replace(is_aside=arrival.is_aside or place.is_behind)))
            changes += runs.membership(place, self._ttl)
            if place.twin_at:
                changes.append(self._twins.arrival(place, filing.call_id, filing.began))
            self._writer.submit(self._recheck, _Written(id, arrival.about.tenant, filing.began))
        return changes + self._conversations.changes_for(arrivals)

    def _recheck(self, written: list[_Written]) -> list[Change]:
        """A deletion may have come between a draft and its writing."""
        deleted = tombstones.times(self._store, (each.conversation for each in written))
        for id, tenant, began in written:
            if deleted[id] >= began and self._conversations.has_request_before(id, deleted[id]):
                self._conversations.delete(id, tenant)
                self._store.erase_removed()
        return []

    def _draft_replies(self, replies: list[tuple[Filing, list[str]]]) -> list[Change]:
        places = self._places([filing for filing, _ in replies])
        return [
            self._twins.reply(place, filing.call_id, marks)
            for (filing, marks), place in zip(replies, places, strict=True)
            if place and place.twin_at
        ]

    def _draft_answers(self, answers: list[_Answered]) -> list[Change]:
        """An answer has its text stored only if its request has."""
        changes: list[Change] = []
        for each, place in zip(answers, self._places([a.filing for a in answers]), strict=True):
            if not place:
                continue
            id, call_id = place.conversation, each.filing.call_id
            if sent := self._conversations.request(id, call_id):
                with_text = bool(sent.head)
                changes += self._conversations.answers.addition(id, call_id, each.answer, with_text)
                self._writer.submit(self._recheck_answers, (id, each.filing))
            elif each.may_wait:  # its request may be later in this batch
                self._submit_answer(each._replace(may_wait=False))
        return changes

    def _recheck_answers(self, written: list[tuple[str, Filing]]) -> list[Change]:
        deleted = tombstones.times(self._store, (id for id, _ in written))
        for id, filing in written:
            if deleted[id] >= filing.began:
                self._store.apply(self._conversations.answers.removal(id, filing.call_id))
                self._store.erase_removed()
        return []

    def _draft_amounts(self, bookings: list[tuple[Receipt, dict[str, float]]]) -> list[Change]:
        changes: list[Change] = [ledger.addition(r.tenant, r.key, r.model, a) for r, a in bookings]
        filed = [(r.filing, a | stints.counts(r.stint, a)) for r, a in bookings if r.filing]
        places = self._places([filing for filing, _ in filed])
        for (filing, amounts), place in zip(filed, places, strict=True):
            if place:
                changes.append(self._conversations.addition(place.conversation, amounts))
            if place and place.twin_at:
                changes.append(self._twins.booking(place, filing.call_id, amounts))
        return changes

    def _draft_move(
        self, source: Place, about: About, marks: list[str], parting: list[Filing]
    ) -> list[Change]:
        [target] = self._places(parting)
        taken = target and self._twins.take(source, target.branch, marks, parting[0].began)
        if not target or not taken:
            return []
        ends = source.conversation, target.conversation
        return [
            taken.removal,
            *self._conversations.move(*ends, about, taken.call_id, taken.amounts),
        ]

    def _places(self, filings: list[Filing]) -> list[Place | None]:
        """None for a request whose conversation has been deleted since it began."""
        places = [self._twins.current(filing.place, filing.call_id) for filing in filings]
        deleted = tombstones.times(self._store, (place.conversation for place in places))
        return [
            place if deleted[place.conversation] < filing.began else None
            for filing, place in zip(filings, places, strict=True)
        ]
