"""Telling conversations apart, and reading one back."""

import pytest

from pact_proxy import compact
from tests.core.chat import MUSING, source, user
from tests.gateway.agents import Tenant, conversation_of, work
from tests.support.conversation import DIALECTS


def ids(responses):
    return {conversation_of(response) for response in responses}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_with_no_session_id_a_run_keeps_one_id_and_another_task_gets_another(
    proxy, provider, dialect
):
    tenant = Tenant(proxy)
    first, second = (ids(work(tenant.agent(dialect, task), provider, 3)) for task in ("A.", "B."))
    assert len(first) == len(second) == 1
    assert {each["id"] for each in tenant.get("conversations")} == first | second
    assert first != second


def test_two_runs_of_one_task_part_at_their_first_reply(proxy, provider):
    tenant = Tenant(proxy)
    first, second = (work(tenant.agent(), provider, 3, says) for says in ("One way.", "Another."))
    assert len(ids(first)) == len(ids(second[1:])) == 1
    assert ids(first) != ids(second[1:])


@pytest.mark.parametrize(
    "header", ["x-litellm-session-id", "x-claude-code-session-id", "session-id", "x-session-id"]
)
def test_a_session_id_names_the_conversation_whatever_its_text(proxy, provider, header):
    tenant = Tenant(proxy)
    one, renewed, other = (
        conversation_of(tenant.agent(task=task).ask(headers={header: session}))
        for task, session in [("A.", "one"), ("A summary of A.", "one"), ("A.", "other")]
    )
    assert one == renewed != other


def test_a_side_call_in_a_session_does_not_replace_its_history(proxy, provider):
    tenant, session = Tenant(proxy), {"x-session-id": "one"}
    (id,) = ids(work(tenant.agent(), provider, 3, headers=session))
    title = {"model": "gpt-4.1", "messages": [user("Write a title.")]}
    tenant.http.post("/v1/chat/completions", json=title, headers=session).raise_for_status()
    conversation = tenant.get(f"conversations/{id}")
    assert (conversation["turn_count"], len(conversation["requests"])) == (2, 4)


def test_a_stored_request_has_each_turn_as_it_came_and_as_sent(proxy, provider):
    tenant = Tenant(proxy)
    response = work(tenant.agent(), provider, 4, f"{MUSING}I build.")[-1]

    stored = tenant.get(f"requests/{response.headers['x-litellm-call-id']}")

    turn = stored["turns"][1]
    assert turn["record"] == turn["sent"]["speech"]["text"] == "I build."
    assert turn["original"]["entries"][0]["text"] == source("part 0", 80)
    assert turn["sent"]["entries"][0]["text"] == provider.last.history[3]["content"]
    replayed = compact(stored["body"]["messages"], stored["body"]["tools"], model="gpt-4.1")
    assert replayed.tokens_after == stored["tokens_after"]


def test_a_request_whose_history_is_at_the_provider_passes_unchanged(proxy, provider):
    agent = Tenant(proxy, "pact").agent("responses")
    agent.fields["previous_response_id"] = agent.ask().json()["id"]
    agent.history = [user("Go on.")]
    assert agent.ask().headers["x-pact-skipped"] == "history-at-provider"
    assert "<summary>" not in str(provider.last.body)
