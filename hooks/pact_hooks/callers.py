"""Who is calling, in LiteLLM's terms and in ours."""

from collections.abc import Mapping
from typing import Any

from fastapi import HTTPException, Request
from litellm.constants import LITELLM_PROXY_MASTER_KEY_ALIAS
from litellm.proxy._types import LitellmUserRoles, UserAPIKeyAuth
from litellm.proxy.auth.user_api_key_auth import user_api_key_auth

from pact_proxy.api.limits import replaying
from pact_proxy.fingerprints import fingerprint
from pact_proxy.gateway.incoming import Caller
from pact_proxy.store.control import MASTER


def caller_of(auth: UserAPIKeyAuth) -> Caller:
    # Callers with a JWT, or under someone's own authentication, may have no key.
    identity = auth.api_key or auth.token or auth.key_alias or auth.user_id or ""
    hashed = fingerprint(identity)
    is_master = identity == LITELLM_PROXY_MASTER_KEY_ALIAS
    sources = [auth.metadata or {}, auth.team_metadata or {}]
    return Caller(
        tenant=f"team-{fingerprint(auth.team_id)}" if auth.team_id else f"key-{hashed}",
        key=MASTER if is_master else auth.key_alias or f"key-{hashed[:10]}",
        is_admin=auth.user_role == LitellmUserRoles.PROXY_ADMIN,
        policies=tuple(name for source in sources for name in _names(source, "pact_policy")),
        allowed_policies=next(
            filter(None, (_names(s, "pact_allowed_policies") for s in sources)), ()
        ),
    )


async def authenticate(request: Request) -> Caller:
    """For our own routes. It refuses a missing key even where LiteLLM has no master key."""
    header = request.headers.get
    if not (header("authorization") or header("x-api-key") or header("x-litellm-api-key")):
        raise HTTPException(401, "Send a key, as `Authorization: Bearer KEY`.")
    auth = await user_api_key_auth(
        # Without the body, which LiteLLM would read as a request for a model.
        request=Request(dict(request.scope), replaying(b"", request.receive)),
        api_key=header("authorization", ""),
        azure_api_key_header="",
        anthropic_api_key_header=header("x-api-key"),
        google_ai_studio_api_key_header=None,
        azure_apim_header=None,
        custom_litellm_key_header=header("x-litellm-api-key"),
    )
    return caller_of(auth)


def _names(metadata: Mapping[str, Any], field: str) -> tuple[str, ...]:
    value = metadata.get(field)
    if value is False:  # how YAML reads a bare `off`
        return ("off",)
    names = value if isinstance(value, list) else str(value or "").split(",")
    return tuple(filter(None, (str(name).strip() for name in names)))
