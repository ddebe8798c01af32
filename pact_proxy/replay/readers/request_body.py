"""A request body in any dialect: bare, or under `body` with an optional `path` and `response`."""

from collections.abc import Iterator

from pact_proxy.dialects.base import Json, string
from pact_proxy.replay.recorded import Recorded, decoded, reply_of, request_of

FORMAT = "a request body"
_ROUTES = ("/chat/completions", "/messages", "/responses")


def accepts(record: Json) -> bool:
    return "body" in record or _has_history(record)


def read(record: Json) -> Iterator[Recorded]:
    path = string(record.get("path") or record.get("url")).partition("?")[0]
    if path and not path.endswith(_ROUTES):
        return  # such as a token count or an embedding
    body = decoded(record.get("body", record)) or {}
    if _has_history(body):
        model = string(body.get("model"))
        yield Recorded(request_of(body), model, reply_of(record.get("response")))


def _has_history(body: Json) -> bool:
    return "messages" in body or ("input" in body and "model" in body)
