"""Tells apart the runs of one task, which share an opening and carry no session id.

Their histories form a tree, whose nodes are named by all the replies so far. At each node, the
first run to go on keeps its conversation, and one that goes on otherwise gets a new one.
Requests that several runs send alike are twins. They are filed under the first run, with what it
takes to move one to another run once that has parted from it.
"""

import hashlib
import secrets
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache

from pact_proxy.core.turns import Reply, fingerprint, reply_fingerprint, words_fingerprint
from pact_proxy.store.base import Change, Put, Remove, Store, StoreDown
from pact_proxy.store.schema import (
    BRANCHES,
    CONVERSATION,
    HEARD,
    NODES,
    RUNS,
    TWINS,
    Move,
    Twin,
    decode,
    decode_all,
    encode,
)


class Place(NamedTuple):
    """Where a request belongs."""

    root: str
    branch: str = ""  # empty for the run that keeps the root's id
    # Set if the request may yet prove to be another run's: it is an opening, or it came before.
    twin_at: str = ""
    is_behind: bool = False  # some run has gone on from here
    # If its run parts from another now, where its earlier requests are.
    earlier: tuple["Place", ...] = ()
    fields: tuple[str, ...] = ()  # that it has added to the tree

    @property
    def conversation(self) -> str:
        return fingerprint(self.root, self.branch) if self.branch else self.root


class Runs:
    def __init__(self, store: Store | None, ttl: float = 0) -> None:
        self._store, self._ttl = store, ttl
        # For when the store is away: branches by node, and first replies by root.
        self._known: LRUCache[str, str] = LRUCache(100_000)
        self._unclaimed: LRUCache[tuple[str, frozenset[str]], bool] = LRUCache(20_000)
        self._lock = threading.Lock()

    def own_root(self, root: str, owner: str, aliases: frozenset[str]) -> str:
        """For a key in a team, whose teammates may send the same opening or session id."""
        with self._lock:
            may_inherit = (root, aliases) not in self._unclaimed
        if self._store and may_inherit:
            with suppress(StoreDown):
                if (
                    decode(str, self._store.read(CONVERSATION(root), ["heir"]).get("heir"))
                    in aliases
                ):
                    return root
                with self._lock:
                    self._unclaimed[root, aliases] = True
        return fingerprint(owner, root)

    def place(self, root: str, replies: Sequence[Reply]) -> Place:
        nodes = _nodes(root, replies)
        first, place = reply_fingerprint(replies[0]) if replies else "", None
        with self._lock:
            so_far = self._known.get(nodes[-2]) if len(replies) > 1 else None
        if self._store:
            with suppress(StoreDown):
                if so_far is not None:
                    place = self._extend(self._store, Place(root, so_far), replies[-1], nodes)
                place = place or self._settle(self._store, root, replies, nodes)
        with self._lock:
            if not replies:
                return place or Place(root, twin_at=nodes[0])
            if not place:
                known = (self._known[n] for n in reversed(nodes[1:]) if n in self._known)
                by_first = "" if self._known.setdefault(root, first) == first else first
                place = Place(root, next(known, by_first))
            elif not place.branch:
                self._known.setdefault(root, first)
            self._known[nodes[-1]] = place.branch
        return place

    def _extend(self, store: Store, place: Place, reply: Reply, nodes: list[str]) -> Place | None:
        """The usual case, in one call: this request is the first to go on from the last one."""
        tree, branch = _tree(place.root), encode(place.branch)
        after, at = f"after:{nodes[-2]}", f"at:{nodes[-1]}"
        fields = {after: _edge(nodes[-1]), at: branch, _tip(reply): branch}
        standing = store.claim(Put(tree, fields, self._ttl))
        if standing[after] == fields[after]:
            return place._replace(fields=tuple(fields))
        if standing[at] == branch and _leads_to(standing[after]) != nodes[-1]:
            store.apply([Remove(tree, [at])])  # it has parted from that branch
        return None

    def _settle(self, store: Store, root: str, replies: Sequence[Reply], nodes: list[str]) -> Place:
        if not replies:
            is_behind = bool(store.read(CONVERSATION(root), ["branch"]))
            return Place(root, "", nodes[0], is_behind)
        tree, last, ahead = _tree(root), len(replies), f"after:{nodes[-1]}"
        stored = store.read(tree, [ahead, *(f"at:{node}" for node in nodes[-2:])])
        if branches := decode_all(str, stored, "at:"):
            if nodes[-1] in branches:
                return Place(root, branches[nodes[-1]], nodes[-1], ahead in stored)
        else:
            branches = self._branches(store, root, nodes)
        at = max((at for at, node in enumerate(nodes) if node in branches), default=0)
        branch = branches.get(nodes[at], "")
        if at:
            table, field, ours = tree, f"after:{nodes[at]}", nodes[at + 1]
        else:
            table, field, ours = CONVERSATION(root), "branch", reply_fingerprint(replies[0])
        claim = Put(table, {field: _edge(ours) if at else encode(ours)}, self._ttl)
        winner = _leads_to(store.claim(claim)[field])
        place, owned = Place(root, branch), [field] * bool(at)
        if winner not in (ours, None):
            owned = []
            # An agent that trims or edits its history still ends on the reply that it had last.
            tip = store.read(tree, [_tip(replies[-2])]) if at + 1 < last else {}
            if trimmed := list(decode_all(str, tip).values()):
                place, at = Place(root, trimmed[0]), last - 1
            else:
                branches = self._branches(store, root, nodes[: at + 1])
                earlier = (Place(root, branches.get(node, ""), node) for node in nodes[: at + 1])
                place = Place(root, ours, earlier=tuple(earlier))
        new = {f"at:{node}": encode(place.branch) for node in nodes[at + 1 :]}
        new |= {f"after:{nodes[n]}": _edge(nodes[n + 1]) for n in range(at + 1, last)}
        new[_tip(replies[-1])] = encode(place.branch)
        store.apply([Put(tree, new, self._ttl)])
        return place._replace(fields=(*new, *owned))

    @staticmethod
    def _branches(store: Store, root: str, nodes: list[str]) -> dict[str, str]:
        return decode_all(str, store.read(_tree(root), [f"at:{node}" for node in nodes]), "at:")


def membership(place: Place, ttl: float) -> list[Change]:
    """What a deletion will need. No request has to wait for it."""
    if not place.fields:
        return []
    index = dict.fromkeys(place.fields, b"1") | {"run": encode([place.root, place.branch])}
    members = Put(_members(place.root), {place.branch: b"1"}, ttl)
    return [Put(NODES(place.conversation), index, ttl), members]


def removal(store: Store, conversation: str) -> list[Change]:
    """What takes a conversation out of its tree."""
    fields = store.read(NODES(conversation))
    root, branch = decode(tuple[str, str], fields.pop("run", None)) or (conversation, "")
    changes: list[Change] = [
        Remove(_tree(root), list(fields)),
        Remove(_members(root), [branch]),
    ]
    if not store.field_names(_members(root)) - {branch}:
        changes.append(Remove(HEARD(root)))  # which all of its runs share
    return changes


def _edge(node: str) -> bytes:
    """No two are alike, so that whoever claims one can tell if they were first."""
    return encode(f"{node} {secrets.token_hex(4)}")


def _leads_to(edge: bytes) -> str | None:
    stored = decode(str, edge)
    return stored and stored.partition(" ")[0]


def _nodes(root: str, replies: Sequence[Reply]) -> list[str]:
    nodes, so_far = [fingerprint(root)], hashlib.sha256(root.encode())
    for reply in replies:
        so_far.update(_content(reply).encode())
        nodes.append(so_far.hexdigest()[:24])
    return nodes


def _content(reply: Reply) -> str:
    """Without thinking, which some agents send back only for a while."""
    text = reply.text.rpartition("</think>")[2].strip()
    return "\0".join([text, *("\0".join([c.id, c.name, c.arguments]) for c in reply.calls), "\1"])


def _tip(reply: Reply) -> str:
    ids = [call.id for call in reply.calls if call.id]
    return f"tip:{fingerprint(*ids) if ids else fingerprint(_content(reply))}"


def _tree(root: str) -> str:
    return RUNS(fingerprint(root))


def _members(root: str) -> str:
    return BRANCHES(fingerprint(root))


class Taken(NamedTuple):
    request: str
    amounts: dict[str, float]
    removal: Change


def signs_of(reply: Reply) -> list[str]:
    """They survive the way from a response into the agent's history."""
    return [words_fingerprint(reply), *(fingerprint(call.id) for call in reply.calls if call.id)]


class Twins:
    def __init__(self, store: Store, ttl: float) -> None:
        self._store, self._ttl = store, ttl

    def current(self, place: Place, request: str) -> Place:
        """Where a request belongs now."""
        if place.twin_at:
            stored = self._store.read(TWINS(place.conversation), [f"moved:{fingerprint(request)}"])
            for move in decode_all(Move, stored).values():
                return Place(place.root, move.branch, is_behind=True)
        return place

    def arrival(self, place: Place, request: str, time: float) -> Put:
        return self._put(place, f"call:{fingerprint(request)}", Twin(request, place.twin_at, time))

    def reply(self, place: Place, request: str, signs: list[str]) -> Put:
        return self._put(place, f"reply:{fingerprint(request)}", signs)

    def booking(self, place: Place, request: str, amounts: dict[str, float]) -> Put:
        return self._put(place, f"booked:{fingerprint(request)}:{secrets.token_hex(4)}", amounts)

    def take(self, source: Place, branch: str, signs: list[str], before: float) -> Taken | None:
        """The request at that place whose reply has these signs, else the newest before then."""
        table, ours = TWINS(source.conversation), Move(branch, source.twin_at)
        fields = self._store.read(table)
        moves = decode_all(Move, fields, "moved:")
        twins = decode_all(Twin, fields, "call:")
        names = [n for n, twin in twins.items() if twin.node == source.twin_at and n not in moves]
        names = [name for name in names if twins[name].time < before]

        def likeness(name: str) -> tuple[float, float]:
            theirs = decode(list[str], fields.get(f"reply:{name}"))
            return 0.5 if theirs is None else len({*signs} & {*theirs}), twins[name].time

        names.sort(key=likeness, reverse=True)
        if source.twin_at == fingerprint(source.root):
            names = names[:-1]  # every opening is listed, and one is the first run's own
        for name in () if ours in moves.values() else names:
            claim = self._put(source, f"moved:{name}", ours)
            if self._store.claim(claim) == claim.fields:
                amounts: Counter[str] = Counter()
                for booked in decode_all(dict[str, float], fields, f"booked:{name}:").values():
                    amounts.update(booked)
                done = Remove(table, [field for field in fields if name in field])
                return Taken(twins[name].request, dict(amounts), done)
        return None

    def _put(self, place: Place, field: str, value: object) -> Put:
        return Put(TWINS(place.conversation), {field: encode(value)}, self._ttl)
