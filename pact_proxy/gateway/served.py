"""An alias on a server of one's own hides whether its model needs earlier reasoning back. The
server's list of models has the real name, and is read only where reasoning is about to go."""

from contextlib import suppress
from dataclasses import replace
from threading import Lock

import httpx
from cachetools import TTLCache, cached

from pact_proxy.gateway.request import Read
from pact_proxy.gateway.routes import Deployment
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.models.families import rules_for
from pact_proxy.store.base import StoreDown

SECONDS = 3
FRESH_SECONDS = 60  # after which a new conversation finds a model that has taken over the alias


def with_served_rules(runtime: Runtime, request: Read) -> Read:
    route, policy, rules = request.route, request.policy, request.route.profile.rules
    if policy.mode != "compact" or policy.keep_reasoning or rules.needs_reasoning:
        return request
    replies = (turn.reply for turn in request.reading.request.turns if turn.reply)
    if not any(reply.reasoning or "</think>" in reply.text for reply in replies):
        return request
    profile = route.profile._replace(rules=rules._replace(needs_reasoning=True))
    is_needed = _for_conversation(runtime, request)
    return replace(request, route=route._replace(profile=profile)) if is_needed else request


def _for_conversation(runtime: Runtime, request: Read) -> bool:
    """The first answer is a mark, so that all replicas send the same, whatever each is told."""

    def ask() -> bool:
        return any(map(_needs, request.route.unnamed))

    if runtime.storage and request.place:
        with suppress(StoreDown):
            marks = runtime.storage.marks(request.place.conversation, "")
            return marks.needs_reasoning(request.route.model, ask)
    return ask()


def _needs(deployment: Deployment) -> bool:
    """Where the server does not answer, it may: to keep reasoning breaks no model."""
    base = deployment.base.rstrip("/").removesuffix("/chat/completions")
    if (cards := _cards(base, deployment.key)) is None:
        return True
    alias = deployment.model.removeprefix(f"{deployment.provider}/")
    # A server with one model may answer to any name, and a LoRA's parent is its model.
    card = cards.get(alias) or (next(iter(cards.values())) if len(cards) == 1 else {})
    names = card.get("id"), card.get("root"), cards.get(str(card.get("parent")), {}).get("root")
    return any(rules_for(str(name)).needs_reasoning for name in names)


@cached(TTLCache(256, FRESH_SECONDS), lock=Lock())
def _cards(base: str, key: str) -> dict[str, dict[str, object]] | None:
    """By id. Empty if the server keeps no such list, and None if it cannot be asked."""
    headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        response = httpx.get(f"{base}/models", headers=headers, timeout=SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL):
        return None
    if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        return None
    with suppress(KeyError, TypeError, ValueError):
        return {str(card["id"]): card for card in response.json()["data"]}
    return {}
