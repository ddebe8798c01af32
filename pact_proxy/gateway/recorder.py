"""Queues requests and their amounts for the store, under the conversations that they belong to."""

import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from pact_proxy.core.turns import Reply, fingerprint
from pact_proxy.gateway.request import Receipt
from pact_proxy.store import ledger, runs
from pact_proxy.store.base import Change, Put, Remove
from pact_proxy.store.conversations import Arrival, counts, deleted_at
from pact_proxy.store.runs import Place, Twins, signs_of
from pact_proxy.store.schema import (
    BACKGROUND,
    LATENTS,
    About,
    Answer,
    Awaited,
    Handed,
    HandOver,
    decode,
    encode,
)
from pact_proxy.store.storage import Storage

_SPLIT = ("bill_", "gain_")  # the meter's measures, which a conversation does without


class _Written(NamedTuple):
    conversation: str
    tenant: str
    began: float


class _Answered(NamedTuple):
    receipt: Receipt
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

    def save(self, receipt: Receipt, arrival: Arrival, replies: Sequence[Reply]) -> None:
        tokens = arrival.sent.tokens_before if arrival.transcript else 0
        self._writer.submit(self._draft_requests, (receipt, arrival), tokens)
        earlier = receipt.place.earlier if receipt.place else ()
        for source, reply in zip(earlier, replies, strict=False):
            # A drafter of its own runs after all that was submitted before it has been written.
            mover = partial(self._draft_move, source, arrival.about, signs_of(reply))
            self._writer.submit(mover, receipt)

    def note_reply(self, receipt: Receipt, reply: Reply) -> None:
        self._writer.submit(self._draft_replies, (receipt, signs_of(reply)))

    def keep_answer(self, receipt: Receipt, answer: Answer) -> None:
        self._submit_answer(_Answered(receipt, answer))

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

    def count_in_run(self, receipt: Receipt, amounts: dict[str, float]) -> None:
        change = ledger.run_addition(receipt.tenant, receipt.key, receipt.run, amounts)
        self._writer.submit(list, change)

    def book_hand_overs(self, receipt: Receipt, savings: dict[HandOver, float]) -> None:
        whose = receipt.tenant, receipt.key, receipt.run and fingerprint(receipt.run)
        for made, saving in savings.items():
            handed, time = Handed(*whose, receipt.conversation, made), receipt.began
            is_now = made.turn == receipt.turn
            for change in ledger.hand_over_changes(handed, saving, time * is_now, self._ttl):
                self._writer.submit(list, change)

    def await_response(self, response: str, receipt: Receipt) -> None:
        """One in background mode, whose usage comes only when a client asks for it."""
        whose = receipt.tenant, receipt.key, receipt.model, receipt.policy
        asked = {"asked": encode(Awaited(*whose, receipt.agent, receipt.run))}
        self._writer.submit(list, Put(BACKGROUND(fingerprint(response)), asked, self._ttl))

    def settle_response(self, response: str, book: Callable[[Awaited], None]) -> None:
        """Calls `book` if it is awaited, and no replica has booked it."""

        def draft(tables: list[str]) -> list[Change]:
            awaited = decode(Awaited, self._store.read(tables[0]).get("asked"))
            if awaited and self._store.increment(tables[0], "booked", self._ttl) == 1:
                book(awaited)
            return []

        self._writer.submit(draft, BACKGROUND(fingerprint(response)))

    def book_rereads(
        self, receipt: Receipt, amounts: dict[str, float], on_booked: Callable[[], None]
    ) -> None:
        """Unless some replica has booked those of this turn, as when a client sends it again."""
        reread = _Reread(receipt, amounts, on_booked, secrets.token_hex(4))
        self._writer.submit(self._draft_rereads, reread)

    def _draft_rereads(self, rereads: list[_Reread]) -> list[Change]:
        first = []
        for each in rereads:
            [place] = self._places([each.receipt])
            turn, claim = each.receipt.last_turn, self._conversations.claim_rereads
            if not place or claim(place.conversation, turn, each.claimant):
                first.append(each)
        changes = self._draft_amounts([(each.receipt, each.amounts) for each in first])
        for each in first:
            each.on_booked()
        return changes

    def _draft_requests(self, requests: list[tuple[Receipt, Arrival]]) -> list[Change]:
        places = self._places([receipt for receipt, _ in requests])
        arrivals, changes = [], list[Change]()
        for (receipt, arrival), place in zip(requests, places, strict=True):
            if not place:
                changes.append(Remove(LATENTS(receipt.conversation)))
                continue
            id = place.conversation
            arrivals.append((id, arrival._replace(is_aside=arrival.is_aside or place.is_behind)))
            changes += runs.membership(place, self._ttl)
            if place.twin_at:
                changes.append(self._twins.arrival(place, receipt.request, receipt.began))
            self._writer.submit(self._recheck, _Written(id, arrival.about.tenant, receipt.began))
        return changes + self._conversations.changes_for(arrivals)

    def _recheck(self, written: list[_Written]) -> list[Change]:
        """A deletion may have come between a draft and its writing."""
        deleted = deleted_at(self._store, (each.conversation for each in written))
        for id, tenant, began in written:
            if deleted[id] >= began and self._conversations.has_request_before(id, deleted[id]):
                self._conversations.delete(id, tenant)
                self._store.erase_removed()
        return []

    def _draft_replies(self, replies: list[tuple[Receipt, list[str]]]) -> list[Change]:
        places = self._places([receipt for receipt, _ in replies])
        return [
            self._twins.reply(place, receipt.request, signs)
            for (receipt, signs), place in zip(replies, places, strict=True)
            if place and place.twin_at
        ]

    def _draft_answers(self, answers: list[_Answered]) -> list[Change]:
        """An answer has its text stored only if its request has."""
        changes: list[Change] = []
        for each, place in zip(answers, self._places([a.receipt for a in answers]), strict=True):
            if not place:
                continue
            id, request = place.conversation, each.receipt.request
            if sent := self._conversations.request(id, request):
                with_text = bool(sent.head)
                changes += self._conversations.answers.addition(id, request, each.answer, with_text)
                self._writer.submit(self._recheck_answers, (id, each.receipt))
            elif each.may_wait:  # its request may be later in this batch
                self._submit_answer(each._replace(may_wait=False))
        return changes

    def _recheck_answers(self, written: list[tuple[str, Receipt]]) -> list[Change]:
        deleted = deleted_at(self._store, (id for id, _ in written))
        for id, receipt in written:
            if deleted[id] >= receipt.began:
                self._store.apply(self._conversations.answers.removal(id, receipt.request))
                self._store.erase_removed()
        return []

    def _draft_amounts(self, bookings: list[tuple[Receipt, dict[str, float]]]) -> list[Change]:
        changes: list[Change] = []
        for r, amounts in bookings:
            changes.append(ledger.addition(r.tenant, r.key, r.model, amounts, r.agent))
            changes += [ledger.run_addition(r.tenant, r.key, r.run, amounts)] if r.run else []
        own = [(r, {m: n for m, n in a.items() if not m.startswith(_SPLIT)}) for r, a in bookings]
        filed = [(r, a | counts(r.stint, a)) for r, a in own]
        places = self._places([receipt for receipt, _ in filed])
        for (receipt, amounts), place in zip(filed, places, strict=True):
            if place:
                changes.append(self._conversations.addition(place.conversation, amounts))
            if place and place.twin_at:
                changes.append(self._twins.booking(place, receipt.request, amounts))
        return changes

    def _draft_move(
        self, source: Place, about: About, signs: list[str], parting: list[Receipt]
    ) -> list[Change]:
        [target] = self._places(parting)
        taken = target and self._twins.take(source, target.branch, signs, parting[0].began)
        if not target or not taken:
            return []
        ends = source.conversation, target.conversation
        return [
            taken.removal,
            *self._conversations.move(*ends, about, taken.request, taken.amounts),
        ]

    def _places(self, receipts: list[Receipt]) -> list[Place | None]:
        """None for a request that has no conversation, or whose was deleted since it began."""
        places = [r.place and self._twins.current(r.place, r.request) for r in receipts]
        deleted = deleted_at(self._store, (place.conversation for place in places if place))
        return [
            place if place and deleted[place.conversation] < receipt.began else None
            for receipt, place in zip(receipts, places, strict=True)
        ]
