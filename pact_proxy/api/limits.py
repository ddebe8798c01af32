"""Refuses a request that is too large or too deep before anything else spends time on it."""

from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BYTES = 64_000_000  # a million tokens take about 5 MB
MAX_DEPTH = 200  # the limit of the parser that measures it


class Limits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            await self._app(scope, receive, send)
            return
        try:
            body = await _body(Request(scope, receive))
        except ClientDisconnect:
            return
        if body is None:
            app = _refusal(413, f"The request is larger than {MAX_BYTES // 10**6} MB.")
        elif _is_too_deep(body):
            app = _refusal(400, f"The request's JSON is nested more than {MAX_DEPTH} levels deep.")
        else:
            app, receive = self._app, replaying(body, receive)
        await app(scope, receive, send)


def replaying(body: bytes, receive: Receive) -> Receive:
    """For the next reader of a body that has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _body(request: Request) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > MAX_BYTES:
            return None
        chunks.append(chunk)
    return b"".join(chunks)


def _is_too_deep(body: bytes) -> bool:
    try:
        from_json(body, cache_strings="keys")
    except ValueError as error:  # any other fault is LiteLLM's to report
        return "recursion limit" in str(error)
    return False


def _refusal(status: int, message: str) -> ASGIApp:
    error = {
        "message": message,
        "type": "invalid_request_error",
        "param": None,
        "code": str(status),
    }
    return JSONResponse({"error": error}, status)
