"""The retry under `strict` gets nothing past a guardrail of LiteLLM's."""

from pact_proxy.core.record import REMINDER
from tests.core.chat import BLOCK
from tests.gateway.agents import Tenant, action
from tests.support.models import small_config
from tests.support.proxy import pact_serve

GUARDRAIL = """
import json
from litellm.integrations.custom_guardrail import CustomGuardrail

class Mask(CustomGuardrail):
    async def async_pre_call_hook(self, user_api_key_dict, cache, data, call_type):
        data["messages"] = json.loads(json.dumps(data["messages"]).replace("hunter2", "***"))
        return data
"""


def ask_under(mode, provider, folder):
    (folder / "guard.py").write_text(GUARDRAIL)
    params = {"guardrail": "guard.Mask", "mode": mode, "default_on": True}
    guardrails = [{"guardrail_name": "mask", "litellm_params": params}]
    provider.say(action("No block.", "first"), action(BLOCK, "second"))
    with pact_serve(folder, small_config(provider.url) | {"guardrails": guardrails}) as proxy:
        return Tenant(proxy, "pact").agent(task="Log in with hunter2.").ask()


def test_what_was_masked_stays_masked(provider, tmp_path):
    assert "second" in ask_under("pre_call", provider, tmp_path).text
    assert REMINDER in str(provider.last.history)
    assert "hunter2" not in str([request.history for request in provider.requests])


def test_there_is_no_retry_where_replies_are_checked(provider, tmp_path):
    response = ask_under("post_call", provider, tmp_path)
    assert (response.headers["x-pact-skipped"], len(provider.requests)) == ("retry-guardrail", 1)
