"""The LiteLLM config that test proxies share: one model for each provider family."""

from typing import Any

from tests.support.provider.billing import PRICES
from tests.support.provider.server import WINDOWS

# The name that clients use, and the model behind it.
MODELS = {
    "gpt-5": "openai/gpt-5",
    "gpt-4.1": "openai/gpt-4.1",
    "claude-sonnet-4-5": "anthropic/claude-sonnet-4-5",
    "claude-opus-5-5": "anthropic/claude-opus-5-5",
    "gemini-2.5-pro": "gemini/gemini-2.5-pro",
    "gemini-3-flash-preview": "gemini/gemini-3-flash-preview",
    "deepseek": "deepseek/deepseek-reasoner",
    "kimi": "moonshot/kimi-k2-thinking",
    "mistral": "mistral/mistral-large-latest",
    "gemma": "hosted_vllm/gemma-3-27b-it",
    "small-window": "openai/small-window",
    "agent-window": "openai/agent-window",  # room for a real agent's prompt and tools
    "unpriced": "openai/unpriced",
    "newer": "anthropic/claude-opus-9-6",  # than any price table
    "with-fallback": "openai/gpt-4.1",
    "house-model": "deepseek/deepseek-reasoner",  # a name that tells nothing of its provider
}
# One name for several deployments, and a second name for one of the names above.
MIXED = [("mixed", "openai/gpt-4.1"), ("mixed", "deepseek/deepseek-reasoner")]
GROUP_ALIASES = {"nickname": "small-window"}
# A retry or a cooldown would hide a refusal, or carry it into the next test.
NO_SECOND_TRY = {"num_retries": 0, "disable_cooldowns": True}


def litellm_config(provider_url: str) -> dict[str, Any]:
    return {
        "model_list": [_deployment(*named, provider_url) for named in [*MODELS.items(), *MIXED]],
        "router_settings": {
            **NO_SECOND_TRY,
            "fallbacks": [{"with-fallback": ["small-window"]}],
            "model_group_alias": dict(GROUP_ALIASES),
        },
        "litellm_settings": {},
    }


def small_config(provider_url: str) -> dict[str, Any]:
    """For a proxy of one test's own: LiteLLM starts later with each model."""
    usual = ("gpt-5", "gpt-4.1", "claude-sonnet-4-5", "claude-opus-5-5")
    return {
        "model_list": [_deployment(name, MODELS[name], provider_url) for name in usual],
        "router_settings": dict(NO_SECOND_TRY),
        "litellm_settings": {},
    }


def _deployment(name: str, model: str, url: str) -> dict[str, Any]:
    base = url if model.startswith("anthropic/") else f"{url}/v1"
    params = {"model": model, "api_base": base, "api_key": "provider-key", "max_retries": 0}
    deployment: dict[str, Any] = {"model_name": name, "litellm_params": params}
    if name in WINDOWS:
        prices = PRICES[name]
        deployment["model_info"] = {
            "max_input_tokens": WINDOWS[name],
            "input_cost_per_token": prices.input / 1e6,
            "cache_read_input_token_cost": prices.cache_read / 1e6,
            "output_cost_per_token": prices.output / 1e6,
        }
    return deployment
