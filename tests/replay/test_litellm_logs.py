"""Logs that a real LiteLLM wrote, in all three dialects."""

import shutil
from pathlib import Path

import pytest

from tests.replay import logs
from tests.support.conversation import Conversation
from tests.support.models import small_config
from tests.support.process import eventually
from tests.support.provider import Call, Provider, Reply
from tests.support.proxy import stock_litellm

MODELS = {"chat": "gpt-4.1", "messages": "claude-sonnet-4-5", "responses": "gpt-5"}
STEPS = 4
WHOLE_PROMPTS = {
    "LITELLM_PRINT_STANDARD_LOGGING_PAYLOAD": "1",
    "STORE_PROMPTS_IN_SPEND_LOGS": "True",
    "MAX_STRING_LENGTH_PROMPT_IN_DB": "1000000",
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """LiteLLM's folder after a run in each dialect, with the bodies that it was sent, and the
    input tokens that the provider billed."""
    folder = tmp_path_factory.mktemp("litellm")
    shutil.copy(Path(__file__).with_name("spend_logger.py"), folder)
    spend, bodies = folder / "spend.jsonl", []
    spend.touch()
    with Provider() as provider:
        config = small_config(provider.url)
        config["litellm_settings"]["callbacks"] = ["spend_logger.handler"]
        with stock_litellm(folder, config, hook=False, env=WHOLE_PROMPTS) as litellm:
            for dialect, model in MODELS.items():
                agent = Conversation(litellm.http, dialect, model, logs.TASK)
                for step in range(STEPS):
                    provider.say(Reply(logs.said(step), [Call("bash", logs.arguments(step))]))
                    bodies.append(logs.lines([agent.body()]))
                    agent.ask()
                    agent.answer(logs.output(step))
            eventually(lambda: spend.read_text().count("\n") == len(bodies))
        billed = sum(request.usage.input for request in provider.requests)
    (folder / "bodies.jsonl").write_text("".join(bodies), "utf-8")
    return folder, billed


@pytest.mark.parametrize("log", ["server.log", "spend.jsonl"])
def test_litellms_own_logs_replay_like_the_requests_that_it_was_sent(figures, recorded, log):
    folder, billed = recorded
    summary, sent = figures(folder / log), figures(folder / "bodies.jsonl")
    assert summary["tokens_before"] == billed
    assert summary["problems"] == []
    assert [run["requests"] for run in summary["runs"]] == [STEPS] * len(MODELS)
    assert summary["dollars_before"] > sent["dollars_before"]  # only the logs hold the last replies
    for run, expected in zip(summary["runs"], sent["runs"], strict=True):
        assert run["tokens_before"] == pytest.approx(expected["tokens_before"], rel=0.02)
        assert run["tokens_after"] == pytest.approx(expected["tokens_after"], rel=0.02)
        assert run["tokens_after"] < run["tokens_before"]
