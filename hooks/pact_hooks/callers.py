"""Who is calling, in LiteLLM's terms and in ours."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from cachetools import TTLCache
from fastapi import HTTPException, Request

from pact_hooks import internals
from pact_proxy.core.turns import fingerprint
from pact_proxy.gateway.bodies import replaying
from pact_proxy.gateway.request import Caller
from pact_proxy.store.control import MASTER
from pact_proxy.store.schema import Key

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key", "x-litellm-api-key"}
_identified: TTLCache[str, Caller] = TTLCache(10_000, 60)


def caller_of(auth: internals.UserAPIKeyAuth) -> Caller:
    # Callers with a JWT, or under someone's own authentication, may have no key.
    identity = auth.api_key or auth.token or auth.key_alias or auth.user_id or ""
    name = MASTER if internals.is_master(identity) else auth.key_alias
    sources = [auth.metadata or {}, auth.team_metadata or {}]
    return Caller.known_by(identity, name, auth.team_id)._replace(
        shares_transcripts=sources[1].get("pact_share_transcripts") in (True, "true"),
        is_admin=internals.is_admin(auth),
        policies=tuple(name for source in sources for name in _names(source, "pact_policy")),
        allowed_policies=next(
            filter(None, (_names(s, "pact_allowed_policies") for s in sources)), ()
        ),
    )


def master_by(secret: str) -> internals.UserAPIKeyAuth | None:
    master = internals.master_key()
    is_master = master and secrets.compare_digest(secret.encode(), master.encode())
    return internals.auth_as_master() if is_master else None


def auth_of(key: Key, shares_transcripts: bool) -> internals.UserAPIKeyAuth:
    """An issued key as LiteLLM carries it to the hook, where `caller_of` reads it."""
    return internals.auth_as_user(
        api_key=key.secret_hash,
        key_alias=key.name,
        team_id=key.team,
        team_metadata={"pact_share_transcripts": shares_transcripts},
        metadata={"pact_policy": key.policy, "pact_allowed_policies": list(key.allowed_policies)},
    )


async def authenticate(request: Request) -> Caller:
    """For our own routes. It refuses a missing key even where LiteLLM has no master key."""
    header = request.headers.get
    if not (header("authorization") or header("x-api-key") or header("x-litellm-api-key")):
        raise HTTPException(401, "Send a key, as `Authorization: Bearer KEY`.")
    try:
        return await _checked(request)
    except NameError:  # one of `internals.missing`
        raise HTTPException(503, "Keys cannot be checked in this version of LiteLLM.") from None


async def identify(request: Request) -> Caller | None:
    """For the door, where keys are LiteLLM's. It checks one again before anything is served, so a
    key that has passed once is taken on trust for a minute."""
    given = [f"{name}:{value}" for name, value in request.headers.items() if name in _KEY_HEADERS]
    seen = fingerprint(request.method, request.scope["path"], *given)
    is_remembered = given and b"key=" not in request.scope["query_string"]
    if is_remembered and (caller := _identified.get(seen)):
        return caller
    try:
        caller = await _checked(request)
    except Exception:  # LiteLLM will find the same fault, and answer it
        return None
    if is_remembered:
        _identified[seen] = caller
    return caller


async def _checked(request: Request) -> Caller:
    """Without the body, which LiteLLM would parse first, and read as a request for a model."""
    scope = {**request.scope, "state": dict(request.scope.get("state", {}))}
    return caller_of(await internals.check_key(Request(scope, replaying(b"", request.receive))))


def _names(metadata: Mapping[str, Any], field: str) -> tuple[str, ...]:
    value = metadata.get(field)
    if value is False:  # how YAML reads a bare `off`
        return ("off",)
    names = value if isinstance(value, list) else str(value or "").split(",")
    return tuple(filter(None, (str(name).strip() for name in names)))
