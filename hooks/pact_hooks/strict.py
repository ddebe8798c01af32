"""Under `strict`, asks once more for an action that came without its summary block."""

from typing import Any
from uuid import uuid4

from litellm.litellm_core_utils.core_helpers import get_or_create_metadata_bucket
from litellm.proxy import proxy_server

from pact_hooks import receipts
from pact_proxy.gateway import replies
from pact_proxy.gateway.exchange import Exchange

_ROUTER_CALLS = {
    "chat": "acompletion",
    "messages": "aanthropic_messages",
    "responses": "aresponses",
}
_FIRST_CALLS_OWN = ("litellm_logging_obj", "deployment")


async def ask_again(exchange: Exchange, data: dict[str, Any]) -> Any:
    call = {key: value for key, value in data.items() if key not in _FIRST_CALLS_OWN}
    call |= replies.with_reminder(exchange, data) | {"litellm_call_id": str(uuid4())}
    bucket, metadata = get_or_create_metadata_bucket(data)
    call[bucket] = dict(metadata)  # it names the key, so LiteLLM bills this call too
    receipts.attach(call, exchange.receipt._replace(is_retry=True))
    return await getattr(proxy_server.llm_router, _ROUTER_CALLS[exchange.incoming.dialect])(**call)


def with_both_costs(kept: Any, discarded: Any, data: dict[str, Any]) -> Any:
    """Agents' cost limits follow the header that LiteLLM makes from this. It is a copy, because
    LiteLLM may not have logged the original yet, and would bill the other call twice."""
    price = data["litellm_logging_obj"].response_cost_calculator
    costs = [_hidden(each).get("response_cost") or price(each) for each in (kept, discarded)]
    if not all(costs):
        return kept
    hidden = {**_hidden(kept), "response_cost": sum(costs)}
    if isinstance(kept, dict):
        return {**kept, "_hidden_params": hidden}
    reply = kept.model_copy()
    reply._hidden_params = hidden
    return reply


def _hidden(response: Any) -> Any:
    if isinstance(response, dict):
        return response.get("_hidden_params", {})
    return response._hidden_params
