"""Only our own latents reach a model that takes them, and no other model gets any.

Where a check cannot be made, a request with latents is refused, and any other goes on.
"""

from typing import Any
from uuid import uuid4

from fastapi import HTTPException

from pact_hooks import faults, internals
from pact_hooks.arrival import exchange_in
from pact_hooks.deployments import Deployment, deployment_in, deployments_of
from pact_proxy.gateway.exchange import Exchange
from pact_proxy.latents.guard import PART, holds_foreign_latents
from pact_proxy.latents.writer import salt_of

_REFUSAL = f"This model takes no {PART} from clients."


def guard_request(data: dict[str, Any], team: str | None) -> None:
    try:
        is_refused = _would_reach_a_sidecar(data, team)
    except Exception as error:
        faults.note("guard", error)
        is_refused = holds_foreign_latents(data)
    if is_refused:
        raise HTTPException(400, _REFUSAL)


def guard_deployment(call: dict[str, Any]) -> None:
    """The router has more ways to choose a deployment than the pre-call hook can foresee."""
    try:
        is_refused = not _admit(call, deployment_in(call))
    except Exception as error:
        faults.note("guard", error)
        # Without its salt, a call to a model that takes latents would share another's KV cache.
        is_refused = holds_foreign_latents(call) or "pact_hylat_url" in str(call.get("model_info"))
    if is_refused:
        raise internals.BadRequestError(_REFUSAL, str(call.get("model")), "pact-proxy")


def _would_reach_a_sidecar(data: dict[str, Any], team: str | None) -> bool:
    """Whether latents of the client's own would."""
    router = internals.router()
    models: Any = router.model_list if router else []
    if not any("pact_hylat_url" in (model.get("model_info") or {}) for model in models):
        return False
    # LiteLLM passes the part in any role but the user's, which is where peers' latents go.
    internals.allow_in_user_messages(PART)
    return holds_foreign_latents(data) and any(d.sidecar for d in deployments_of(data, team))


def _admit(call: dict[str, Any], deployment: Deployment) -> bool:
    exchange = exchange_in(call)
    ours = exchange.latents if exchange else frozenset()
    if deployment.sidecar and holds_foreign_latents(call, ours):
        return False
    if exchange and ours and deployment.sidecar != exchange.incoming.route.sidecar:
        call["messages"] = exchange.messages_without_latents
    if deployment.sidecar:
        _set_our_fields(call, exchange)
    return True


def _set_our_fields(call: dict[str, Any], exchange: Exchange | None) -> None:
    """The policy decides on state tokens and generation, and a salt keeps tenants apart."""
    extra = dict(call.get("extra_body") or {})
    for field in ("state_tokens", "keep_latents", "cache_salt"):
        call.pop(field, None)
        extra.pop(field, None)
    extra["cache_salt"] = salt_of(exchange.incoming.caller.tenant) if exchange else uuid4().hex
    if exchange and exchange.policy.state_tokens:
        extra["state_tokens"] = True
    if exchange and exchange.writer:
        extra["keep_latents"] = True
    call["extra_body"] = extra
