"""The text of conversations: each turn as it came, each form in which it was sent, and answers.

A request is a chain of steps, each named by its content and all before it. So a request that
only appends stores only its new turn, and one whose history was edited loses nothing.
"""

import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

from cachetools import TTLCache

from pact_proxy.core.compactor import IDLE_SECONDS
from pact_proxy.core.rereads import reference
from pact_proxy.core.turns import Call, Entry, Form, Reply, Turn, fingerprint, turn_fingerprint
from pact_proxy.store import schema
from pact_proxy.store.base import Change, Put, Remove, Store, weight_of
from pact_proxy.store.schema import (
    ANSWERS,
    OUTPUT,
    TEXT,
    Answer,
    Step,
    Task,
    decode,
    decode_all,
    encode,
)
from pact_proxy.store.tasks import task_in

MAX_ANSWER_BYTES = 4_000_000
MAX_NAMES_HELD = 100_000
RENEWAL_SHARE = 0.1  # of the retention period
_POINTER_BYTES = 300
_TASK, _ASIDES_TASK = "task", "task:aside"  # a session may open with a call for its title


class Transcript(NamedTuple):
    turns: list[Turn]
    forms: list[Form]
    records: list[str]
    tools: str


class Draft(NamedTuple):
    """What storing a transcript would add."""

    head: str
    fields: dict[str, bytes]
    changes: list[Change]
    size: int


class Transcripts:
    def __init__(self, store: Store, ttl: float) -> None:
        self._store, self._ttl = store, ttl
        # By conversation and `hash`. A fingerprint reads all of its text, and `hash` does so once.
        self._names: TTLCache[str, dict[int, str]] = TTLCache(
            MAX_NAMES_HELD, IDLE_SECONDS, getsizeof=lambda names: min(len(names), MAX_NAMES_HELD)
        )

    def stored_fields(self, conversations: list[str]) -> dict[str, set[str]]:
        found = self._store.field_names_of([TEXT(id) for id in conversations])
        return dict(zip(conversations, found, strict=True))

    def draft(
        self,
        tenant: str,
        conversation: str,
        transcript: Transcript,
        stored: set[str],
        is_aside: bool = False,
    ) -> Draft:
        """For one thread at a time."""
        head = f"tools:{fingerprint(transcript.tools)}"
        new = {} if head in stored else {head: encode(transcript.tools)}
        if (task := _ASIDES_TASK if is_aside else _TASK) not in stored:
            new[task] = encode(task_in(transcript.turns))
        for at, (turn_name, step_name) in enumerate(self._chain(conversation, transcript, head)):
            previous, head = head, step_name
            if head in stored:
                continue
            turn, form = transcript.turns[at], transcript.forms[at]
            new[head] = encode(
                Step(previous, turn_name, _stored_form(form), transcript.records[at])
            )
            if turn_name not in stored:
                new[turn_name] = encode(_stored_turn(turn))
            for position in _recallable(turn, form):
                field = f"output:{reference(turn.entries[position].text)}"
                if field not in stored:
                    new[field] = encode((turn_name, position))
        # Recall finds an output through a pointer, which must last as long as the text. To renew
        # all with each request would be slow, so they live one period longer and are renewed once
        # a period.
        period, due = self._ttl * RENEWAL_SHARE, list(new)
        if (renewal := f"renewed:{time.time() // period:.0f}") not in stored:
            new[renewal] = b"1"
            due += stored
        changes: list[Change] = [Put(TEXT(conversation), new, self._ttl)]
        for table in _pointers_of(tenant, due):
            changes.append(Put(table, {conversation: b"1"}, self._ttl + period))
        size = self._store.footprint(TEXT(conversation), new)
        return Draft(head, new, changes, size + _POINTER_BYTES * len(_pointers_of(tenant, new)))

    def _chain(self, conversation: str, transcript: Transcript, head: str) -> list[tuple[str, str]]:
        """The names of each turn and of its step."""
        known, names, chain = self._names.get(conversation, {}), {}, []
        for turn, form in zip(transcript.turns, transcript.forms, strict=True):
            key = hash(turn)
            turn_name = names[key] = known.get(key) or f"turn:{turn_fingerprint(turn)}"
            key = hash((head, turn_name, form))
            head = known.get(key) or f"step:{fingerprint(head, turn_name, *_texts(form))}"
            names[key] = head
            chain.append((turn_name, head))
        self._names[conversation] = names
        return chain

    def read(self, conversation: str, head: str) -> Transcript | None:
        return transcript_in(self._store.read(TEXT(conversation)), head)

    def task(self, conversation: str) -> Task:
        found = decode_all(Task, self._store.read(TEXT(conversation), [_TASK, _ASIDES_TASK]))
        return found.get(_TASK) or found.get(_ASIDES_TASK, Task())

    def turns(self, conversation: str) -> dict[str, Turn]:
        """Of all its requests, by their fields' names."""
        table = TEXT(conversation)
        names = [name for name in self._store.field_names(table) if name.startswith("turn:")]
        stored = decode_all(schema.Turn, self._store.read(table, names))
        return {name: _turn(turn) for name, turn in stored.items()}

    def offers_tools(self, fields: set[str]) -> bool:
        """By the names of a conversation's fields."""
        tools = {field for field in fields if field.startswith("tools:")}
        return not tools <= {f"tools:{fingerprint(none)}" for none in ("", "[]")}

    def holders(self, tenant: str, found_by: str) -> list[str]:
        """The conversations that have the output with this reference."""
        return sorted(self._store.field_names(_outputs(tenant, found_by)))

    def recall(self, conversations: Iterable[str], found_by: str) -> str | None:
        for conversation in conversations:
            table = TEXT(conversation)
            places = self._store.read(table, [f"output:{found_by}"])
            for name, position in decode_all(tuple[str, int], places).values():
                if turn := decode(schema.Turn, self._store.read(table, [name]).get(name)):
                    return turn.entries[position].text
        return None

    def removal(self, tenant: str, conversation: str) -> list[Change]:
        """Of what points to its text."""
        table = TEXT(conversation)
        pointers = _pointers_of(tenant, self._store.field_names(table))
        return [Remove(pointer, [conversation]) for pointer in pointers]


class Answers:
    """One that holds text is stored with the conversation's text, and the others apart."""

    def __init__(self, store: Store, ttl: float) -> None:
        self._store, self._ttl = store, ttl

    def addition(self, id: str, request: str, answer: Answer, with_text: bool) -> list[Change]:
        table, value = TEXT(id), encode(answer)
        if not with_text or len(value) > MAX_ANSWER_BYTES:
            table, value = ANSWERS(id), encode(answer._replace(reply=None, error=""))
        fields = {f"{_prefix(request)}{secrets.token_hex(4)}": value}
        return [Put(table, fields, self._ttl), weight_of(id, self._store.footprint(table, fields))]

    def of(self, id: str, request: str) -> list[Answer]:
        """Oldest first. Where there was a retry, `first` stands for the reply."""
        found = (self._store.read(*place) for place in self._places(id, request))
        answers = (answer for fields in found for answer in decode_all(Answer, fields).values())
        ordered = sorted(answers, key=lambda answer: answer.time)
        was_retried = any(answer.kind == "first" for answer in ordered)
        return [answer for answer in ordered if answer.kind != "reply" or not was_retried]

    def with_text(self, id: str) -> list[Answer]:
        """Of all its requests."""
        names = [name for name in self._store.field_names(TEXT(id)) if name.startswith("answer:")]
        return list(decode_all(Answer, self._store.read(TEXT(id), names)).values())

    def removal(self, id: str, request: str) -> list[Change]:
        return [Remove(*place) for place in self._places(id, request)]

    def _places(self, id: str, request: str) -> list[tuple[str, list[str]]]:
        tables, prefix = [TEXT(id), ANSWERS(id)], _prefix(request)
        return [
            (table, ours)
            for table, names in zip(tables, self._store.field_names_of(tables), strict=True)
            if (ours := [name for name in names if name.startswith(prefix)])
        ]


def _prefix(request: str) -> str:
    return f"answer:{fingerprint(request)}:"


def transcript_in(fields: dict[str, bytes], head: str) -> Transcript | None:
    """Of the request whose last step is `head`. It uses up `fields`."""
    chain: list[tuple[schema.Turn, Step]] = []
    while head.startswith("step:"):
        step = decode(Step, fields.pop(head, None))
        turn = decode(schema.Turn, fields.get(step.turn)) if step else None
        if not step or not turn:
            return None
        chain.append((turn, step))
        head = step.previous
    chain.reverse()
    return Transcript(
        [_turn(turn) for turn, _ in chain],
        [Form(**step.form._asdict()) for _, step in chain],
        [step.record for _, step in chain],
        decode(str, fields.get(head)) or "",
    )


def _turn(stored: schema.Turn) -> Turn:
    reply = None
    if said := stored.reply:
        calls = tuple(Call(**call._asdict()) for call in said.calls)
        reply = Reply(**said._asdict())._replace(calls=calls)
    entries = tuple(Entry(**entry._asdict()) for entry in stored.entries)
    return Turn(reply, entries, clearable=stored.clearable, lapsed=stored.lapsed)


def stored_reply(reply: Reply) -> schema.Reply:
    calls = tuple(schema.Call(call.id, call.name, call.arguments) for call in reply.calls)
    reasoning = reply.reasoning, reply.signed_reasoning
    return schema.Reply(reply.text, calls, *reasoning, reply.sealed, reply.encrypted)


def _stored_turn(turn: Turn) -> schema.Turn:
    entries = (
        schema.Entry(e.kind, e.text, e.call_id, e.failed, e.width, e.height) for e in turn.entries
    )
    reply = stored_reply(turn.reply) if turn.reply else None
    return schema.Turn(reply, tuple(entries), clearable=turn.clearable, lapsed=turn.lapsed)


def _stored_form(form: Form) -> schema.Form:
    return schema.Form(
        form.text, form.drop_reasoning, form.entries, form.collapsed, form.drop_thinking
    )


def _recallable(turn: Turn, form: Form) -> list[int]:
    """The entries that the model does not get whole."""
    if form.collapsed:
        return [at for at, e in enumerate(turn.entries) if e.text and e.kind in ("result", "user")]
    return [at for at, _ in form.entries]


def _outputs(tenant: str, found_by: str) -> str:
    return OUTPUT(fingerprint(tenant, found_by))


def _pointers_of(tenant: str, fields: Iterable[str]) -> list[str]:
    parts = (field.partition(":") for field in fields)
    return [_outputs(tenant, name) for kind, _, name in parts if kind == "output"]


def _texts(form: Form) -> list[str]:
    shape = (
        f"{form.text is None} {form.drop_reasoning} {form.collapsed}" + " void" * form.drop_thinking
    )
    return [shape, form.text or "", *(f"{at} {text}" for at, text in form.entries)]
