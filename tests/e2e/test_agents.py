"""Real agents fix a bug through the real proxy. Only the model is scripted."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from pact_proxy.core.record import INSTRUCTION, REMINDER
from tests.e2e.agents import scenario
from tests.e2e.agents.drivers import ENVIRONMENTS, Mini, OpenHands
from tests.gateway.agents import Tenant, action
from tests.support.bytecode import lend_bytecode
from tests.support.process import clean_environment
from tests.support.programs import require
from tests.support.tap import Tap

READ_STREAM = """
import json, sys, anthropic
url, key, body = json.load(sys.stdin)
with anthropic.Anthropic(base_url=url, api_key=key).messages.stream(**body) as stream:
    print(stream.get_final_message().to_json())
"""
AGENTS = {
    "mini-tools": Mini(),
    "mini-text": Mini(text_actions=True),
    "openhands-tools": OpenHands(),
    "openhands-text": OpenHands(text_actions=True),
}


@pytest.fixture(scope="module", autouse=True)
def compiled(proxy):
    for name in ("mini", "openhands"):
        lend_bytecode(ENVIRONMENTS / name)


@pytest.fixture
def repository(tmp_path):
    return scenario.make_repository(tmp_path / "repository")


def run(name, replies, policy, repository, proxy, provider, retries=0):
    """Returns what the agent sent to the proxy."""
    provider.say(*replies)
    key = proxy.issue_key(f"{name}-{policy}", policy)
    assert not scenario.is_fixed(repository)
    with Tap(proxy.url) as tap:
        AGENTS[name].run(repository, scenario.TASK, tap.url, key, "agent-window")
    assert scenario.is_fixed(repository)
    assert provider.refusals == []
    # One request a step: no format error, and no call by the agent's own condenser.
    assert len(tap.posts) + retries == len(provider.requests) == len(replies)
    for post in tap.posts:
        assert post.response.headers["x-pact-policy"] == policy
        assert "x-pact-skipped" not in post.response.headers
    return tap.posts


def with_block(step):
    block = scenario.BLOCK.replace("sum every price", step.command)
    return scenario.Step(f"{step.prose.removesuffix(scenario.BLOCK)}\n{block}", step.command, block)


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def plain(message):
    """All that a model reads of a message."""
    calls = [
        (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls") or []
    ]
    return message["role"], text_of(message), calls or message.get("tool_call_id")


@pytest.mark.parametrize("name", AGENTS)
def test_under_pact_the_model_receives_only_blocks_and_actions(name, repository, proxy, provider):
    """It omits the block in one turn of three, and would then do harm."""
    agent, last = AGENTS[name], AGENTS[name].finish()
    steps = [with_block(step) for step in scenario.FIX]
    replies = [agent.act(step.prose, step.command) for step in steps]
    script = [*replies, replace(last, text=f"{scenario.BLOCK}\n{last.text}")]
    for turn in (4, 1):
        script.insert(turn, agent.act("I will start afresh.", "rm basket.py"))
    posts = run(name, script, "pact", repository, proxy, provider, retries=2)

    assert posts[-1].response.headers["x-pact-compliance"] == "5/5"
    requests = [each for each in provider.requests if REMINDER not in str(each.history)]
    system, task, *turns = posts[-1].body["messages"]
    outputs = [text_of(message) for message in turns[1::2]]
    assert scenario.TASK in text_of(task)
    assert "FAILED: total is 3, not 5" in outputs[0]
    assert "all checks pass" in outputs[-1]
    expected = [
        ("system", f"{text_of(system)}\n\n{INSTRUCTION}", None),
        ("user", text_of(task), None),
    ]
    for step, reply, output in zip(steps, replies, outputs, strict=True):
        if agent.text_actions:
            said = f"{step.record}\n\n{agent.text_action(step.command)}"
            expected += [("assistant", said, None), ("user", output, None)]
        else:
            (call,) = reply.calls
            made = [(call.id, call.name, call.arguments)]
            expected += [("assistant", step.record, made), ("tool", output, call.id)]
    for turn, (request, post) in enumerate(zip(requests, posts, strict=True)):
        assert [plain(message) for message in request.history] == expected[: 2 + 2 * turn]
        assert request.body.get("tools") == post.body.get("tools")
    # The agent's own history stays whole.
    for step, message in zip(steps, turns[::2], strict=True):
        assert step.prose in text_of(message)


@pytest.mark.parametrize("name", ["mini-tools", "mini-text", "openhands-tools"])
def test_under_balanced_a_run_outgrows_the_window_and_finishes(name, repository, proxy, provider):
    steps = [*scenario.add_long_detour(repository), *scenario.FIX]
    replies = [AGENTS[name].act(step.prose, step.command) for step in steps]
    posts = run(name, [*replies, AGENTS[name].finish()], "balanced", repository, proxy, provider)

    held, received = posts[-1].body["messages"], provider.last.history
    # The agent dropped and shortened nothing by itself.
    assert len(held) == 2 + 2 * len(steps)
    for post in posts:
        assert post.body["messages"] == held[: len(post.body["messages"])]
    assert re.search(r"\[Folded \d+ lines to an outline", text_of(received[3]))
    assert steps[0].command in json.dumps(received[2])
    assert text_of(received[1]) == text_of(held[1])
    assert text_of(received[-1]) == text_of(held[-1])

    whole = proxy.http.post(posts[-1].path, json=posts[-1].body, headers={"x-pact-policy": "off"})
    assert whole.status_code == 400
    assert "maximum context length is 32768 tokens" in whole.json()["error"]["message"]


def test_anthropics_sdk_reads_a_stream_of_two_replies(proxy, provider):
    """OpenHands' environment has it."""
    tenant = Tenant(proxy, "pact")
    provider.say(action("I look.", "first"), action(scenario.BLOCK, "second"))
    result = subprocess.run(
        [require(ENVIRONMENTS / "openhands/bin/python"), "-c", READ_STREAM],
        input=json.dumps([proxy.url, tenant.key, tenant.agent("messages").body()]),
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    said = [block.get("text") or block["input"] for block in json.loads(result.stdout)["content"]]
    assert said == ["I look.", f"\n\n{scenario.BLOCK}", {"command": "second"}]
