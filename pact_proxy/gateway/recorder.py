"""Queues requests and their amounts for the store, under their conversations' settled ids."""

from pact_proxy.gateway.identity import Branches, Identity
from pact_proxy.gateway.receipt import Receipt
from pact_proxy.store import ledger
from pact_proxy.store.base import Change
from pact_proxy.store.conversations import Arrival
from pact_proxy.store.storage import Storage


class Recorder:
    def __init__(self, storage: Storage, branches: Branches) -> None:
        self._writer, self._conversations = storage.writer, storage.conversations
        self._branches = branches

    def save(self, identity: Identity, arrival: Arrival) -> None:
        tokens = arrival.sent.tokens_before if arrival.transcript else 0
        self._writer.submit(self._draft_requests, (identity, arrival), tokens)

    def book(self, receipt: Receipt, amounts: dict[str, float]) -> None:
        self._writer.submit(self._draft_amounts, (receipt, amounts))

    def _draft_requests(self, requests: list[tuple[Identity, Arrival]]) -> list[Change]:
        return self._conversations.changes_for([(self._id(who), new) for who, new in requests])

    def _draft_amounts(self, bookings: list[tuple[Receipt, dict[str, float]]]) -> list[Change]:
        changes: list[Change] = []
        for receipt, amounts in bookings:
            changes.append(ledger.addition(receipt.tenant, receipt.key, receipt.model, amounts))
            if receipt.identity:
                changes.append(self._conversations.addition(self._id(receipt.identity), amounts))
        return changes

    def _id(self, identity: Identity) -> str:
        return self._branches.conversation(identity, self._conversations)
