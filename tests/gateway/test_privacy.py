"""The switches that keep text out of the store, and deletion."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Event

import pytest

from tests.core.chat import system, user
from tests.gateway.agents import Tenant, conversation_of, unique, work
from tests.support.models import small_config
from tests.support.process import eventually
from tests.support.provider import Call, Reply
from tests.support.proxy import pact_serve

CHANNEL = {"x-pact-channel": "build"}


@pytest.fixture(scope="module")
def private_proxies(provider_server, tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("private"), small_config(provider_server.url)
    no_logging = {**config, "litellm_settings": {"turn_off_message_logging": True}}
    proxies = {
        "PACT_STORE_TEXT": pact_serve(folder / "ours", config, env={"PACT_STORE_TEXT": "false"}),
        "turn_off_message_logging": pact_serve(folder / "theirs", no_logging),
    }
    with ExitStack() as stack:
        for proxy in proxies.values():
            stack.callback(proxy.start().stop)
        yield {switch: proxy.wait() for switch, proxy in proxies.items()}


def is_on_disk(proxy, word):
    return any(word.encode() in path.read_bytes() for path in proxy.home.iterdir())


def is_in_a_row(proxy, word):
    rows = "SELECT name, field, value FROM tables LEFT JOIN fields USING (name)"
    with closing(sqlite3.connect(proxy.home / "store.sqlite")) as database:
        return word in str(database.execute(rows).fetchall())


def run_with_a_word(tenant, provider, headers):
    """The word is in the task, the replies and the outputs."""
    word = unique("private")
    last = work(tenant.agent(task=word), provider, 4, word, word, headers=CHANNEL | headers)[-1]
    tenant.totals_after(4)
    return word, last


def assert_only_counts_are_stored(proxy, tenant, provider, headers):
    word, last = run_with_a_word(tenant, provider, headers)
    conversation = tenant.get(f"conversations/{conversation_of(last)}")
    assert (conversation["turns"], len(conversation["requests"])) == (None, 4)
    assert tenant.get(f"requests/{last.headers['x-litellm-call-id']}")["body"] is None
    assert not is_on_disk(proxy, word)


@pytest.mark.parametrize("switch", ["PACT_STORE_TEXT", "turn_off_message_logging"])
def test_a_proxys_switch_stores_no_text_and_a_client_cannot_undo_it(
    private_proxies, provider, switch
):
    proxy, undo = private_proxies[switch], {"litellm-disable-message-redaction": "true"}
    assert_only_counts_are_stored(proxy, Tenant(proxy), provider, undo)
    assert provider.last.history[3]["content"].startswith("[Folded ")


@pytest.mark.parametrize(
    ("policy", "headers"),
    [
        ("off", {}),
        ("observe", {}),
        ({"store_text": False}, {}),
        ("balanced", {"x-litellm-enable-message-redaction": "true"}),
    ],
)
def test_a_policy_or_a_request_can_store_no_text(proxy, provider, policy, headers):
    assert_only_counts_are_stored(proxy, Tenant(proxy, policy), provider, headers)


def test_deleting_a_conversation_takes_its_text_off_the_disk_and_leaves_the_ledger(proxy, provider):
    tenant = Tenant(proxy)
    word, last = run_with_a_word(tenant, provider, {})
    id = conversation_of(last)
    assert is_on_disk(proxy, word)

    tenant.http.delete(f"/pact/conversations/{id}").raise_for_status()

    assert not is_on_disk(proxy, word)
    assert not is_in_a_row(proxy, id)  # only text is kept out of pages' unused space
    assert tenant.get("conversations") == []
    assert tenant.get("savings")["total"]["requests"] == 4


def delete(tenant, response):
    path = f"/pact/conversations/{conversation_of(response)}"
    return tenant.http.delete(path).raise_for_status().json()


def test_a_reply_in_flight_stores_nothing_after_the_deletion(proxy, provider):
    tenant, word, release = Tenant(proxy), unique("private"), Event()
    agent = tenant.agent()
    [first] = work(agent, provider, 1, headers=CHANNEL)
    provider.say(Reply(f"I found {word}.", hold=release))
    with ThreadPoolExecutor(1) as threads:
        in_flight = threads.submit(agent.ask, headers=CHANNEL)
        eventually(lambda: len(provider.requests) == 2)
        delete(tenant, first)
        release.set()
        in_flight.result()
    tenant.totals_after(2)

    assert not is_on_disk(proxy, word)
    assert tenant.get("conversations") == []
    agent.answer("Go on.")
    agent.ask(headers=CHANNEL)
    eventually(lambda: is_on_disk(proxy, word))  # a later request is stored as any other


def ask_plainly(tenant, text):
    body = {"model": "gpt-4.1", "messages": [system("Summarise."), user(text)]}
    return conversation_of(tenant.http.post("/v1/chat/completions", json=body))


def test_a_condensers_copy_goes_with_the_conversation(proxy, provider):
    tenant, word = Tenant(proxy), unique("private")
    agent = tenant.agent()
    last = work(agent, provider, 3, f"I found {word}.", f"{word}\n")[-1]
    condenser = ask_plainly(tenant, "\n".join(f"<EVENT>{m!s:.500}</EVENT>" for m in agent.history))
    unrelated = ask_plainly(tenant, "The weather has been fine all week.")

    answer = delete(tenant, last)

    assert answer == {"deleted": conversation_of(last), "also_deleted": [condenser]}
    assert not is_on_disk(proxy, word)
    assert [each["id"] for each in tenant.get("conversations")] == [unrelated]


def test_a_deletion_names_the_conversations_that_still_hold_some_of_its_text(proxy, provider):
    tenant, task = Tenant(proxy), "Fix the build of the billing service."
    agent, resumed = tenant.agent(task=task), tenant.agent(task="A summary of the work so far.")
    last = work(agent, provider, 3, headers=CHANNEL)[-1]
    resumed.history += agent.history[3:]
    holders = [
        conversation_of(resumed.ask()),
        ask_plainly(tenant, f"Write a title for: {task}"),
        conversation_of(tenant.agent(task="Review it.").ask(headers=CHANNEL)),
    ]
    tenant.agent(task="Something else.").ask()

    left = delete(tenant, last)["left"]

    assert [sentence.split()[1] for sentence in left] == holders
    assert len(tenant.get("conversations")) == 4


def test_a_loop_checks_copy_goes_with_the_run_and_another_runs_check_stays(proxy, provider):
    tenant, word = Tenant(proxy), unique("private")
    ours, other = tenant.agent(task="Ours."), tenant.agent(task="Another.")
    last = work(ours, provider, 4, f"I found {word}.", f"{word}\n")[-1]
    kept = {conversation_of(work(other, provider, 4, "Nothing of note is here.")[-1])}

    def check(agent):
        renamed = json.loads(json.dumps(agent.history[3:]).replace('"call_', '"bash__call_'))
        body = {"model": "gpt-4.1", "messages": [system("Judge."), *renamed, user("Is it stuck?")]}
        return conversation_of(tenant.http.post(agent.path, json=body).raise_for_status())

    copy = check(ours)
    kept.add(check(other))

    assert delete(tenant, last)["also_deleted"] == [copy]
    assert not is_on_disk(proxy, word)
    assert {each["id"] for each in tenant.get("conversations")} == kept


@pytest.mark.parametrize(
    ("policy", "parents", "subagents"),
    [
        ("observe", {"x-claude-code-session-id": "a"}, {"x-claude-code-agent-id": "b"}),
        ("observe", {"session-id": "a", "thread-id": "a"}, {"thread-id": "b"}),
        ("observe", {"x-session-id": "a"}, {"x-session-id": "b", "x-parent-session-id": "a"}),
        ("balanced", {}, {}),
    ],
    ids=["Claude Code", "Codex", "OpenCode", "no headers"],
)
def test_subagents_go_with_their_run(proxy, provider, policy, parents, subagents):
    tenant, subtask = Tenant(proxy, policy), "Survey the callers."
    provider.say(
        Reply("I delegate.", [Call("agent", {"description": "Something else.", "prompt": subtask})])
    )
    parent = tenant.agent().ask(headers=parents)
    subagent = conversation_of(tenant.agent(task=subtask).ask(headers=parents | subagents))
    unrelated = conversation_of(tenant.agent(task="Something else.").ask())
    tenant.totals_after(3)

    assert delete(tenant, parent) == {
        "deleted": conversation_of(parent),
        "also_deleted": [subagent],
    }
    assert [each["id"] for each in tenant.get("conversations")] == [unrelated]


def test_deleting_a_subagent_names_its_parent_and_deleting_a_run_names_its_rerun(proxy, provider):
    tenant, session = Tenant(proxy), {"session-id": "a"}
    parent = tenant.agent().ask(headers=session)
    subagent = tenant.agent(task="Survey.").ask(headers=session | {"thread-id": "b"})
    rerun = conversation_of(tenant.agent().ask(headers={"session-id": "c"}))

    started = (
        f"Conversation {conversation_of(parent)} started it, and holds its task and its report."
    )
    assert delete(tenant, subagent)["left"] == [started]
    assert delete(tenant, parent)["left"] == [f"Conversation {rerun} has the same task."]


def test_only_its_owner_may_open_the_store(proxy):
    modes = {path.name: path.stat().st_mode & 0o077 for path in [proxy.home, *proxy.home.iterdir()]}
    assert "store.sqlite" in modes
    assert set(modes.values()) == {0}
