"""The text of conversations: each turn as it came, and each form in which it was sent.

A request is a chain of steps, each named by its content and all before it. So a request that
only appends stores only its new turn, and one whose history was edited loses nothing.
"""

from typing import NamedTuple

from pact_proxy.core.digest import reference
from pact_proxy.core.turns import Form, Turn
from pact_proxy.fingerprints import fingerprint, turn_fingerprint
from pact_proxy.store.base import Change, Put, Remove
from pact_proxy.store.codec import decode, decode_all, encode
from pact_proxy.store.guard import Store


class Transcript(NamedTuple):
    turns: list[Turn]
    forms: list[Form]
    records: list[str]
    tools: str


class Step(NamedTuple):
    previous: str
    turn: str
    form: Form
    record: str


class Draft(NamedTuple):
    """What storing a transcript would add."""

    head: str
    changes: list[Change]
    size: int


class Transcripts:
    def __init__(self, store: Store, ttl: float) -> None:
        self._store, self._ttl = store, ttl

    def draft(self, tenant: str, conversation: str, transcript: Transcript) -> Draft:
        table = f"text:{conversation}"
        stored = self._store.field_names(table)
        turns, forms, records, tools = transcript
        head = f"tools:{fingerprint(tools)}"
        new = {} if head in stored else {head: encode(tools)}
        changes: list[Change] = []
        for turn, form, record in zip(turns, forms, records, strict=True):
            step = Step(head, f"turn:{turn_fingerprint(turn)}", form, record)
            head = f"step:{fingerprint(head, step.turn, *_texts(form))}"
            if head in stored:
                continue
            new[head] = encode(step)
            if step.turn not in stored:
                new[step.turn] = encode(turn._replace(peers=""))
            for position, _ in form.entries:
                found_by = reference(turn.entries[position].text)
                if (field := f"output:{found_by}") not in stored:
                    new[field] = encode((step.turn, position))
                changes.append(Put(_outputs(tenant, found_by), {conversation: b"1"}, self._ttl))
        size = sum(map(len, [*new, *new.values()]))
        return Draft(head, [Put(table, new, self._ttl), *changes], size)

    def read(self, conversation: str, head: str) -> Transcript | None:
        fields = self._store.read(f"text:{conversation}")
        chain: list[tuple[Turn, Step]] = []
        while head.startswith("step:"):
            step = decode(Step, fields.pop(head, None))
            turn = decode(Turn, fields.get(step.turn)) if step else None
            if not step or not turn:
                return None
            chain.append((turn, step))
            head = step.previous
        chain.reverse()
        return Transcript(
            [turn for turn, _ in chain],
            [step.form for _, step in chain],
            [step.record for _, step in chain],
            decode(str, fields.get(head)) or "",
        )

    def recall(self, tenant: str, found_by: str) -> str | None:
        for conversation in self._store.field_names(_outputs(tenant, found_by)):
            table = f"text:{conversation}"
            places = self._store.read(table, [f"output:{found_by}"])
            for name, position in decode_all(tuple[str, int], places).values():
                if turn := decode(Turn, self._store.read(table, [name]).get(name)):
                    return turn.entries[position].text
        return None

    def removal(self, tenant: str, conversation: str) -> list[Change]:
        table = f"text:{conversation}"
        fields = (name.partition(":") for name in self._store.field_names(table))
        outputs = [_outputs(tenant, name) for kind, _, name in fields if kind == "output"]
        return [Remove(table), *(Remove(output, [conversation]) for output in outputs)]


def _outputs(tenant: str, found_by: str) -> str:
    return f"output:{fingerprint(tenant, found_by)}"


def _texts(form: Form) -> list[str]:
    shape = f"{form.text is None} {form.drop_reasoning} {form.collapsed}"
    return [shape, form.text or "", *(f"{at} {text}" for at, text in form.entries)]
