"""Every name that LiteLLM has not promised to keep. No other module of the hook imports LiteLLM.

Each is looked up as this module loads. One that is gone is listed in `missing`, and raises
when it is used, so a check that needs it refuses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from math import inf
from operator import attrgetter
from ssl import SSLContext, create_default_context
from typing import Any, TypeVar

import litellm
from fastapi import FastAPI, Request
from litellm import ModelResponse, get_llm_provider
from litellm.exceptions import BadRequestError
from litellm.integrations.custom_logger import CustomLogger
from litellm.router import Router

__all__ = ["BadRequestError", "CustomLogger", "Router", "UserAPIKeyAuth"]

Data = dict[str, Any]
T = TypeVar("T")

LOGGING = "litellm_logging_obj"  # the key of the one object that lives as long as its request

missing: list[str] = []


@contextmanager
def expected() -> Iterator[None]:
    """Around a look-up at start-up. The error's message names what is gone."""
    try:
        yield
    except Exception as error:
        missing.append(str(error))


with expected():
    from litellm.anthropic_beta_headers_manager import is_beta_header_supported
with expected():
    from litellm.constants import LITELLM_PROXY_MASTER_KEY_ALIAS
with expected():
    from litellm.litellm_core_utils.core_helpers import get_or_create_metadata_bucket
with expected():
    from litellm.litellm_core_utils.get_provider_specific_headers import ProviderSpecificHeaderUtils

    attrgetter("get_provider_specific_headers")(ProviderSpecificHeaderUtils)
with expected():
    from litellm.litellm_core_utils.litellm_logging import Logging

    attrgetter("response_cost_calculator")(Logging)
with expected():
    from litellm.litellm_core_utils.redact_messages import should_redact_message_logging
with expected():
    from litellm.proxy import proxy_server

    attrgetter("app", "llm_router", "master_key")(proxy_server)
with expected():
    from litellm.proxy._types import LiteLLMRoutes

    attrgetter("self_managed_routes")(LiteLLMRoutes)
with expected():
    from litellm.proxy._types import LitellmUserRoles

    attrgetter("PROXY_ADMIN", "INTERNAL_USER")(LitellmUserRoles)
with expected():
    from litellm.proxy._types import ProxyException
with expected():
    from litellm.proxy._types import UserAPIKeyAuth
with expected():
    from litellm.proxy.auth.auth_utils import get_request_route
with expected():
    from litellm.proxy.auth.user_api_key_auth import user_api_key_auth
with expected():
    from litellm.router_utils.fallback_event_handlers import get_fallback_model_group
with expected():
    from litellm.types.llms.anthropic import AnthropicMessagesRequestOptionalParams
with expected():
    from litellm.types.llms.openai import ValidUserMessageContentTypes
with expected():
    attrgetter("enable_anthropic_prompt_caching")(litellm)
with expected():
    attrgetter("get_model_list")(Router)
with expected():
    attrgetter("_hidden_params")(ModelResponse())


def as_accounting(hook: type[T]) -> type[T]:
    """A request can turn every logger off with `no-log`, but for those with such a name."""
    hook.__name__ = f"_PROXY_{hook.__name__}"
    return hook


def app() -> FastAPI:
    return proxy_server.app


def router() -> Router | None:
    return proxy_server.llm_router


def provider_of(model: str) -> str:
    try:
        return str(get_llm_provider(model)[1])
    except BadRequestError:
        return ""


def fallbacks_for(group: str, chains: list[Any]) -> list[str]:
    return get_fallback_model_group(chains, group)[0] or []


def let_any_key_reach(routes: str) -> None:
    LiteLLMRoutes.self_managed_routes.value.append(routes)


def master_key() -> str | None:
    return proxy_server.master_key


def auth_as_master() -> UserAPIKeyAuth:
    role = LitellmUserRoles.PROXY_ADMIN
    return UserAPIKeyAuth(api_key=LITELLM_PROXY_MASTER_KEY_ALIAS, user_role=role)


def auth_as_user(**fields: Any) -> UserAPIKeyAuth:
    return UserAPIKeyAuth(user_role=LitellmUserRoles.INTERNAL_USER, **fields)


def is_master(identity: str) -> bool:
    return identity == LITELLM_PROXY_MASTER_KEY_ALIAS


def is_admin(auth: UserAPIKeyAuth) -> bool:
    return auth.user_role == LitellmUserRoles.PROXY_ADMIN


def auth_error(message: str, status: int) -> Exception:
    return ProxyException(message, "auth_error", None, status)


def route_of(request: Request) -> str:
    return get_request_route(request)


async def check_key(request: Request) -> UserAPIKeyAuth:
    header = request.headers.get
    auth: UserAPIKeyAuth = await user_api_key_auth(
        request=request,
        api_key=header("authorization", ""),
        azure_api_key_header=header("api-key"),
        anthropic_api_key_header=header("x-api-key"),
        google_ai_studio_api_key_header=header("x-goog-api-key"),
        azure_apim_header=header("ocp-apim-subscription-key"),
        custom_litellm_key_header=header("x-litellm-api-key"),
    )
    return auth


def headers_in(data: Data) -> dict[str, str]:
    """The client's, with their names in lower case."""
    raw = (data.get("proxy_server_request") or {}).get("headers") or {}
    return {name.lower(): value for name, value in raw.items()}


def metadata_in(data: Data) -> tuple[str, Data]:
    """The key under which this route keeps LiteLLM's own metadata, and that metadata."""
    return get_or_create_metadata_bucket(data)


def call_details(data: Mapping[str, Any]) -> Data:
    """What the logging hooks get as `kwargs`. No provider is sent any of it."""
    details: Data = data[LOGGING].model_call_details
    return details


def is_redacted(data: Data, headers: Mapping[str, str]) -> bool:
    """Whether the operator, the key or these headers keep messages out of logs."""
    per_key = data[LOGGING].standard_callback_dynamic_params
    return should_redact_message_logging(
        {"litellm_params": {"metadata": {"headers": headers}}}
    ) or should_redact_message_logging({"standard_callback_dynamic_params": per_key})


def allow_in_user_messages(part: str) -> None:
    if part not in ValidUserMessageContentTypes:
        ValidUserMessageContentTypes.append(part)


def knows_threads() -> bool:
    return "thread" in AnthropicMessagesRequestOptionalParams.__annotations__


def takes_beta(beta: str, provider: str) -> bool:
    return is_beta_header_supported(beta, provider)


def adds_cache_markers(settings: Mapping[str, Any]) -> bool:
    """Whether LiteLLM does, for a request or a deployment."""
    asked = settings.get("cache_control_injection_points") or settings.get("enable_prompt_caching")
    return bool(asked or litellm.enable_anthropic_prompt_caching)


def headers_for(provider: str, scoped: list[Any]) -> Mapping[str, str]:
    return ProviderSpecificHeaderUtils.get_provider_specific_headers(scoped, provider)


def provider_headers(response: Any) -> Mapping[str, Any]:
    """Of a reply, most under LiteLLM's names for them."""
    hidden = getattr(response, "_hidden_params", None)
    hidden = response.get("_hidden_params") if isinstance(response, dict) else hidden
    return (hidden or {}).get("additional_headers") or {}


def answer_with(error: Any, chosen: Callable[[Mapping[str, Any]], dict[str, str]]) -> None:
    """Has the client's error carry some of the provider's headers."""
    response = getattr(error, "response", None)
    theirs = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", None)
    if theirs and (kept := chosen(theirs)):
        error.headers = {**(getattr(error, "headers", None) or {}), **kept}


def guards_replies() -> bool:
    """Whether any guardrail may be set to check what a model answers."""
    guardrails = [each for each in litellm.callbacks if hasattr(each, "guardrail_name")]
    modes = (getattr(guardrail, "event_hook", None) for guardrail in guardrails)
    return any(not mode or "post_call" in str(mode) for mode in modes)


def dollars_left(auth: UserAPIKeyAuth) -> float:
    """Of the budgets that LiteLLM keeps for a key and its team."""
    budgets = (auth.max_budget, auth.spend), (auth.team_max_budget, auth.team_spend)
    return min((most - (spent or 0) for most, spent in budgets if most is not None), default=inf)


def client_left(details: Mapping[str, Any]) -> bool:
    return (details.get("metadata") or {}).get("client_disconnected") is True


def name_of(info: Mapping[str, Any]) -> str | None:
    """What clients call the deployment with this `model_info`, unless that is a pattern."""
    name = _entry(info.get("id")).get("model_name", "*")
    return None if "*" in name else name


def _entry(id: object) -> Data:
    entries: Any = proxy_server.llm_router.model_list if proxy_server.llm_router else []
    return next((entry for entry in entries if entry["model_info"]["id"] == id), {})


def cost_at(model: str, info: Mapping[str, Any], response: Any) -> float:
    """By this deployment's prices alone, or 0 if it has none."""
    try:
        return litellm.completion_cost(
            response,
            model,
            call_type="anthropic_messages" if isinstance(response, dict) else "acompletion",
            custom_pricing=info.get("input_cost_per_token") is not None,
            base_model=info.get("base_model"),
            router_model_id=info.get("id"),
        )
    except Exception:  # LiteLLM has no class for a missing price
        return 0


def cost_of(response: Any, data: Data) -> float | None:
    known: float | None = _hidden(response).get("response_cost")
    if not known and isinstance(response, dict) and response.get("type") == "message":
        # For Messages, 1.115's calculator gives the first call's cost, whatever it is shown.
        info = _entry(_hidden(response).get("model_id")).get("model_info", {})
        known = cost_at(data[LOGGING].model, info, response)
    return known or data[LOGGING].response_cost_calculator(response)


def with_cost(response: Any, cost: float) -> Any:
    """A copy, from which LiteLLM makes its cost header."""
    hidden = {**_hidden(response), "response_cost": cost}
    if isinstance(response, dict):
        return {**response, "_hidden_params": hidden}
    copy = response.model_copy()
    copy._hidden_params = hidden
    return copy


def _hidden(response: Any) -> Any:
    if isinstance(response, dict):
        return response.get("_hidden_params", {})
    return response._hidden_params


# The rest is for `serve` alone. If one of these names is gone, LiteLLM sends the request.


def config() -> Mapping[str, Any]:
    """With the files that it includes."""
    return proxy_server.proxy_config.get_config_state()


@cache
def tls() -> SSLContext | bool:
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    given: SSLContext | bool | str = get_ssl_configuration()
    return create_default_context(cafile=given) if isinstance(given, str) else given


@cache
def own_fields() -> frozenset[str]:
    """Those of a body that are addressed to LiteLLM."""
    return frozenset(litellm.types.utils.all_litellm_params)


@cache
def chat_options() -> Mapping[str, object]:
    return litellm.constants.DEFAULT_CHAT_COMPLETION_PARAM_VALUES


def adapts_chat(model: str, provider: str, base: str | None, tools: bool, options: Data) -> bool:
    """Whether the model needs other options than these, or another route."""
    function = [{"type": "function", "function": {"name": "any"}}] if tools else None
    effort = options.get("reasoning_effort")
    bridge = attrgetter("main.responses_api_bridge_check")(litellm)
    route, _ = bridge(model, provider, tools=function, reasoning_effort=effort, api_base=base)
    try:
        taken = litellm.utils.get_optional_params(model, custom_llm_provider=provider, **options)
    except BadRequestError:  # it names the option that the model lacks
        return True
    given = (name for name, value in options.items() if value is not None)
    return route.get("mode") == "responses" or any(taken.get(n) != options[n] for n in given)
