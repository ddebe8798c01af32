"""Stage 2: the request's turns, and the conversation that it belongs to."""

from collections.abc import Mapping

from pact_proxy.core.turns import (
    Reply,
    Request,
    Turn,
    fingerprint,
    turn_fingerprint,
    words_fingerprint,
)
from pact_proxy.dialects.base import Reading
from pact_proxy.gateway.request import Admitted, Read
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.store.runs import Place
from pact_proxy.store.tasks import unstaged

# Not LiteLLM's `litellm_session_id`: that may be a trace id, which is new for each request.
_SESSIONS = ("x-litellm-session-id", "x-claude-code-session-id", "session-id", "x-session-id")


def read(runtime: Runtime, request: Admitted) -> Read:
    """Raises `Unreadable`."""
    reading, session = request.dialect.read(request.body), session_in(request.headers)
    turns = unstaged(reading.request.turns)
    root = _root(runtime, request, session, turns[0])
    replies = [turn.reply for turn in turns if turn.reply]
    place = Place(root) if session else runtime.runs.place(root, replies)
    shared, is_subagent, _ = session.partition("\n")
    parents = shared if is_subagent else request.headers.get("x-parent-session-id", "")
    parent = parents and _root(runtime, request, parents, turns[0])
    return Read(**vars(request), reading=reading, place=place, parent=parent)


def unread(request: Admitted) -> Read:
    return Read(**vars(request), reading=Reading(Request([]), []), place=None)


def session_in(headers: Mapping[str, str]) -> str:
    """A subagent shares its parent's session id, and is a conversation of its own."""
    session = next((headers[name] for name in _SESSIONS if headers.get(name)), "")
    thread = headers.get("thread-id", "")  # Codex's main thread has the session's id
    subagent = headers.get("x-claude-code-agent-id") or (
        thread if thread != headers.get("session-id") else ""
    )
    return f"{session}\n{subagent}" if subagent else session


def _root(runtime: Runtime, request: Admitted, session: str, opening: Turn) -> str:
    """The same for a conversation's every request, the first included. With no session id, reruns
    share it, and `store.runs` parts them. The agents of a channel may share a session or a prompt,
    and so may the keys of a team."""
    caller, member = request.caller, repr(tuple(request.membership or ()))
    named = ("session", session) if session else ("opening", turn_fingerprint(opening))
    root = fingerprint(caller.tenant, member, *named)
    if caller.owner == caller.tenant:
        return root
    return runtime.runs.own_root(root, caller.owner, runtime.owners_for(caller))


def last_turn_of(task: str, place: int, reply: Reply | None) -> str:
    """Names a request's newest turn by what an agent's own log keeps of it, in any dialect."""
    said = [words_fingerprint(reply), *(call.id for call in reply.calls)] if reply else []
    return fingerprint(task, str(place), *said)
