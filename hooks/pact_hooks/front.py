"""Tells the door of `serve` who calls, and which requests LiteLLM would only take apart and build
anew. Those go straight to their provider. Any that it has real work for stay its own."""

import json
import logging
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

from fastapi import Request

from pact_hooks import callers, internals
from pact_hooks.deployments import deployments_of, route_over
from pact_proxy.dialects import CHAT, RESPONSES
from pact_proxy.dialects.base import Dialect, Json
from pact_proxy.dialects.cache_markers import markers_in
from pact_proxy.gateway.request import Caller
from pact_proxy.gateway.routes import (
    OWN_CREDENTIAL,
    Deployment,
    Route,
    Transport,
    Upstream,
    login_in,
    upstream_of,
)
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.models.names import fault_of, with_provider
from pact_proxy.telemetry import logs

MAX_NAME = 200
MAX_RESPONSE_ID = 64  # a longer one is LiteLLM's own, which only it can read

_ROUTING = {"num_retries", "allowed_fails", "cooldown_time", "retry_after"}
_ROUTING |= {f"{kind}fallbacks" for kind in ("", "default_", "context_window_", "content_policy_")}
# What a config may set and leave requests to us. Any other may log, guard, limit or change one.
_SETTINGS = {
    "model_list": None,
    "environment_variables": None,
    "include": None,
    "router_settings": {"timeout", "disable_cooldowns", "model_group_alias", "routing_strategy"}
    | _ROUTING,
    "litellm_settings": {"callbacks", "drop_params", "request_timeout", "ssl_verify", "telemetry"}
    | {"json_logs", "set_verbose", *_ROUTING},
    "general_settings": {"master_key", "custom_auth", "disable_spend_logs"}
    | {"background_health_checks", "health_check_interval"},
}
_PARAMS = {"model", "custom_llm_provider", "api_base", "api_key", "organization", "extra_headers"}
_PARAMS |= {"timeout", "num_retries", "max_retries", "drop_params", "base_model"}
# In a body, besides those that LiteLLM lists as its own. Only it can poll a `background` call.
_FIELDS = {"timeout", "extra_body", "extra_headers", "drop_params", "additional_drop_params"}
_FIELDS |= {"cache_control_injection_points", "disable_fallbacks", "user_config", "base_url"}
_FIELDS |= {"config", "background"}
_IN_MESSAGES = {"provider_specific_fields", "thinking_blocks"}
_HEADERS = {"x-litellm-session-id", "x-litellm-call-id", "x-litellm-trace-id"}
_UNLISTED_CHAT = ("model", "messages", "tools", "stream_options")


class Front:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    async def identify(self, request: Request, key: str) -> Caller | None:
        if not self.runtime.issues_keys:
            return await callers.identify(request)
        issued = self.runtime.issued_key(key)
        if not issued and (master := callers.master_by(key)):
            return callers.caller_of(master)
        issued = issued or await self.runtime.new_key(key)
        return self.runtime.caller_with(issued) if issued else None

    def upstream_for(
        self, dialect: Dialect, model: str, body: Json, headers: Mapping[str, str]
    ) -> tuple[Route, Upstream] | None:
        with logs.failing_open("routing"):
            if self._config is None or len(model) > MAX_NAME or _asks_litellm(body, headers):
                return None
            if not (found := _only_deployment(model, login_in(headers), OWN_CREDENTIAL in headers)):
                return None
            route, deployment = found
            if not route.is_marked and not self._needs_adapting(dialect, body, deployment):
                upstream = upstream_of(deployment, dialect, headers, self._transport(deployment))
                return (route, upstream) if upstream else None
        return None

    @cached_property
    def _config(self) -> Json | None:
        """None if it gives LiteLLM work on every request."""
        if not self.runtime.issues_keys or internals.missing:
            return None
        config = {name: value for name, value in internals.config().items() if value}
        others = [name for name in config if name not in _SETTINGS]
        for section, known in _SETTINGS.items():
            given = config.get(section, {}) if known else {}
            others += [name for name, value in given.items() if value and name not in (known or ())]
        others += ["callbacks"] * (len(config["litellm_settings"]["callbacks"]) > 1)
        if others:
            logs.event("all-through-litellm", logging.INFO, because_of=others)
        return None if others else config

    def _setting(self, deployment: Deployment, *names: str) -> Any:
        config = self._config or {}
        sources = deployment.params, config.get("router_settings", {}), config["litellm_settings"]
        values = (source.get(name) for source in sources for name in names)
        return next((value for value in values if value is not None), None)

    def _transport(self, deployment: Deployment) -> Transport:
        seconds = self._setting(deployment, "timeout", "request_timeout") or Transport().timeout
        retries = self._setting(deployment, "num_retries", "max_retries") or 0
        return Transport(internals.tls(), float(seconds), int(retries))

    def _needs_adapting(self, dialect: Dialect, body: Json, deployment: Deployment) -> bool:
        """Clients that are built on LiteLLM speak its variant of OpenAI's dialects."""
        if dialect is RESPONSES:
            is_sampled = bool({"temperature", "top_p"} & body.keys())
            return is_sampled and bool(self._setting(deployment, "drop_params"))
        if dialect is not CHAT:
            return False
        provider, messages = deployment.provider, body.get("messages")
        if "metadata" in body or not isinstance(messages, list):
            return True
        for message in messages:
            if not isinstance(message, dict) or not _IN_MESSAGES.isdisjoint(message):
                return True
            if message.get("role") == "developer" and provider != "openai":
                return True
        if provider in ("openai", "hosted_vllm") and markers_in(body):
            return True
        options = {name: value for name, value in body.items() if name not in _UNLISTED_CHAT}
        base, has_tools = deployment.params.get("api_base"), bool(body.get("tools"))
        return _adapts_chat(deployment.model, provider, base, has_tools, options)


def _asks_litellm(body: Json, headers: Mapping[str, str]) -> bool:
    fields = body.keys() - {"metadata"}  # Messages and Responses have their own
    return (
        any(body[name] for name in fields & (_FIELDS | internals.own_fields()))
        or len(str(body.get("previous_response_id"))) > MAX_RESPONSE_ID
        or any("litellm" in name and name not in _HEADERS for name in headers)
    )


@lru_cache(1024)
def _only_deployment(model: str, login: str, is_own: bool) -> tuple[Route, Deployment] | None:
    """With no model, the route is one that a login reaches by itself."""
    found = deployments_of({"model": model}, None, or_unlisted=False) if model else []
    if is_own and login and found and fault_of(with_provider(model)):
        found = []  # the client's own server may have other makers' models
    # A login pays for itself, so it needs no entry, and may name a model that we do not know.
    if login and not (found and found[0].provider):
        found = [Deployment(f"{login}/{model}", login, {}, {})]
    if len(found) != 1:
        return None
    given = (name for name, value in found[0].params.items() if value not in (None, False))
    is_plain = all(name in _PARAMS or "cost" in name for name in given)
    return (route_over(model, found, {}), found[0]) if is_plain else None


def _adapts_chat(model: str, provider: str, base: str | None, tools: bool, options: Json) -> bool:
    known = {name: options[name] for name in options.keys() & internals.chat_options()}
    text = json.dumps(known, sort_keys=True)
    adapts = _remembered if len(text) < 1000 else _remembered.__wrapped__
    return adapts(model.removeprefix(f"{provider}/"), provider, base, tools, text)


@lru_cache(1024)
def _remembered(model: str, provider: str, base: str | None, tools: bool, options: str) -> bool:
    return internals.adapts_chat(model, provider, base, tools, json.loads(options))
