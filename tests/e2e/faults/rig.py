"""An agent whose run must outlast each fault, and ways to watch the proxies meanwhile."""

from contextlib import contextmanager
from threading import Event
from uuid import uuid4

from pact_proxy import compact
from tests.support.conversation import Conversation, stream_events
from tests.support.metrics import metric
from tests.support.process import eventually
from tests.support.provider import Call, Reply

MODEL, HASTY_MODEL = "gpt-4.1", "hasty"
LONG_REPLY = "This reply has a beginning, a middle and an end."


def wait_for_store(replica):
    eventually(lambda: replica.http.get("/pact/keys").is_success)


class Run:
    """An agent with a key of its own. Each step checks that the model received just what the
    library makes of the history, with no proxy and no store."""

    def __init__(self, replicas, provider):
        self.replicas, self.provider = replicas, provider
        self.key = replicas[0].issue_key(uuid4().hex, "balanced")
        wait_for_store(replicas[1])
        self.conversation = Conversation(None, "chat", MODEL, f"Fix build {uuid4()}.")
        self.outputs, self.id = [], None

    def step(self, replica):
        turn, body = len(self.outputs), self.conversation.body()
        call = Call("bash", {"command": f"make part{turn}"})
        self.provider.say(Reply(f"So far, so good. Next is part {turn}.", [call]))
        self.conversation.http = replica.client(self.key)
        response = self.conversation.ask()

        expected = compact(body["messages"], body["tools"], model=MODEL).messages
        assert as_read(self.provider.last.history) == as_read(expected)
        assert "x-pact-skipped" not in response.headers
        self.id = self.id or response.headers["x-pact-conversation"]
        assert response.headers["x-pact-conversation"] == self.id
        rows = range(turn * 1000, turn * 1000 + 150)
        self.outputs.append("\n".join(f"built unit {row} with no warnings" for row in rows))
        self.conversation.answer(self.outputs[-1])

    def step_on_each(self):
        for replica in self.replicas:
            self.step(replica)

    def post(self, replica, **fields):
        return replica.client(self.key).post(
            self.conversation.path, json=self.conversation.body() | fields
        )

    def stored_outputs(self, replica):
        response = replica.http.get(f"/pact/conversations/{self.id}")
        turns = response.json().get("turns") or []
        return [turn["original"]["entries"][0]["text"] for turn in turns[1:]]

    def wait_until_stored(self):
        """The newest output has not been sent yet."""
        eventually(lambda: all(self.stored_outputs(r) == self.outputs[:-1] for r in self.replicas))


def as_read(messages):
    fields = ("role", "content", "tool_calls", "tool_call_id")
    return [[message.get(field) for field in fields] for message in messages]


@contextmanager
def rising(replicas, name, **labels):
    before = {replica: metric(replica, name, **labels) for replica in replicas}
    yield
    eventually(lambda: all(metric(r, name, **labels) > count for r, count in before.items()))


@contextmanager
def held_stream(replica, provider, dialect):
    """Yields its events and, to let the model go on after its first words, an event to set."""
    model = "claude-sonnet-4-5" if dialect == "messages" else MODEL
    request, release = Conversation(None, dialect, model, "Talk.", stream=True), Event()
    provider.say(Reply(LONG_REPLY, hold=release))
    with replica.http.stream("POST", request.path, json=request.body()) as response:
        events = stream_events(response.raise_for_status())
        assert any(LONG_REPLY[:12] in str(event) for event in events)
        yield events, release
