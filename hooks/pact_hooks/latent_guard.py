"""Only our own latents reach a model that takes them, and no other model gets any.

Nothing here fails open.
"""

from typing import Any
from uuid import uuid4

from fastapi import HTTPException
from litellm.exceptions import BadRequestError
from litellm.proxy import proxy_server
from litellm.types.llms.openai import ValidUserMessageContentTypes

from pact_hooks.arrival import exchange_in
from pact_hooks.deployments import Deployment, deployments_of
from pact_proxy.fingerprints import fingerprint
from pact_proxy.gateway.exchange import Exchange
from pact_proxy.latents.guard import PART, holds_foreign_latents

_REFUSAL = f"This model takes no {PART} from clients."


def guard_request(data: dict[str, Any], team: str | None) -> None:
    router = proxy_server.llm_router
    models = router.model_list if router else []
    if not any("pact_hylat_url" in (model.get("model_info") or {}) for model in models):
        return
    if holds_foreign_latents(data) and any(d.sidecar for d in deployments_of(data, team)):
        raise HTTPException(400, _REFUSAL)
    # LiteLLM passes the part in any role but the user's, which is where peers' latents go.
    if PART not in ValidUserMessageContentTypes:
        ValidUserMessageContentTypes.append(PART)


def guard_deployment(call: dict[str, Any], deployment: Deployment) -> None:
    """The router has more ways to choose a deployment than the pre-call hook can foresee."""
    exchange = exchange_in(call)
    ours = exchange.latents if exchange else frozenset()
    if deployment.sidecar and holds_foreign_latents(call, ours):
        raise BadRequestError(_REFUSAL, deployment.model, "pact-proxy")
    if exchange and ours and deployment.sidecar != exchange.incoming.route.sidecar:
        call["messages"] = exchange.messages_without_latents
    if deployment.sidecar:
        _set_our_fields(call, exchange)


def _set_our_fields(call: dict[str, Any], exchange: Exchange | None) -> None:
    """The key's policy decides on state tokens, and a salt keeps tenants' KV caches apart."""
    extra = dict(call.get("extra_body") or {})
    for field in ("state_tokens", "cache_salt"):
        call.pop(field, None)
        extra.pop(field, None)
    extra["cache_salt"] = fingerprint(exchange.incoming.caller.tenant) if exchange else uuid4().hex
    if exchange and exchange.policy.state_tokens:
        extra["state_tokens"] = True
    call["extra_body"] = extra
