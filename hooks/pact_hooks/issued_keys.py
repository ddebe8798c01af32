"""LiteLLM's `custom_auth` for `pact-proxy serve`. It replaces all of LiteLLM's checks, so it must
itself hold the keys that we issue to inference and to their own data."""

from __future__ import annotations

import re

from fastapi import Request

from pact_hooks import callers, internals
from pact_hooks.plugin import runtime

_INFERENCE = (
    "chat/completions",
    "completions",
    "embeddings",
    "responses",
    "responses/compact",
    "messages",
)
_COUNTING = ("messages/count_tokens",)
_MODEL_INFO = ("models", "model/info", "model_group/info")
_ALLOWED = {
    (method, f"{version}/{route}")
    for method, routes in (("POST", _INFERENCE + _COUNTING), ("GET", _MODEL_INFO))
    for route in routes
    for version in ("", "/v1")
}
_GEMINI = re.compile(r"(/v1beta)?/models/.+:(generateContent|streamGenerateContent|countTokens)")

runtime.issues_keys = True


async def authenticate(request: Request, api_key: str | None) -> internals.UserAPIKeyAuth:
    secret = api_key or ""
    if master := callers.master_by(secret):
        return master
    if not (key := runtime.issued_key(secret) or await runtime.new_key(secret)):
        raise internals.auth_error("The key is missing, wrong or revoked.", 401)
    route = internals.route_of(request)
    is_allowed = (request.method, route) in _ALLOWED or _GEMINI.fullmatch(route)
    if not (is_allowed or route.startswith("/pact/")):
        raise internals.auth_error("This route needs the master key.", 403)
    return callers.auth_of(key, runtime.caller_with(key).shares_transcripts)
