"""The dashboard of a real proxy, in Chromium. Other tests' data is there too."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from pact_proxy.cli import main
from tests.replay import logs
from tests.replay.chromium import HOSTILE, chromium, open_turn, overflows, watched_page
from tests.support.conversation import Conversation
from tests.support.process import eventually
from tests.support.provider import Call, Reply

STEPS = 6
ODD_CALL_ID = "<b>call/1?a=%2F#</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, proxy):
    with watched_page(browser, proxy.url) as page:
        yield page


@pytest.fixture(scope="module")
def run(proxy, provider_server):
    """A conversation of a key of its own, with hostile text wherever an agent can put it."""
    provider_server.reset()
    key = proxy.issue_key("dashboard-agent", "balanced")
    agent = Conversation(proxy.client(key), "chat", "gpt-4.1", HOSTILE)
    for step in range(STEPS):
        call = Call("bash", {"command": f"cat part_{step}.py # {HOSTILE}"})
        provider_server.say(Reply(f"{logs.said(step)} {HOSTILE}", [call]))
        response = agent.ask(headers={"x-litellm-call-id": ODD_CALL_ID} if step == 2 else {})
        agent.answer(f"{HOSTILE}\n{logs.output(step)}")
    conversation = response.headers["x-pact-conversation"]
    eventually(lambda: requests_of(proxy, key) == STEPS)
    return SimpleNamespace(key=key, conversation=conversation, last=response)


def requests_of(proxy, key):
    return proxy.client(key).get("/pact/savings").json()["total"]["requests"]


def ask_once(proxy, key):
    response = Conversation(proxy.client(key), "chat", "gpt-4.1", logs.TASK).ask()
    return response.headers


def sign_in(page, proxy, key, place=""):
    page.goto(f"{proxy.url}/pact/ui{place}")
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()


def tile(page, name):
    return page.locator(".tiles .card", has=page.get_by_text(name, exact=True)).locator("dd")


def test_nothing_shows_without_a_good_key(page, proxy, run):
    sign_in(page, proxy, "sk-wrong", "/")
    expect(page.get_by_role("alert")).to_have_text("The proxy does not accept this key.")
    expect(page.locator("main")).to_be_empty()

    sign_in(page, proxy, f" Bearer {run.key} ")
    expect(page.locator("#caller")).to_have_text("dashboard-agent on balanced")
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    page.reload()
    expect(tile(page, "Requests")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).to_be_empty()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()


def test_savings_are_the_ledgers(page, proxy, run):
    total = proxy.client(run.key).get("/pact/savings").json()["total"]
    assert total["estimated_saving"] > 0
    sign_in(page, proxy, run.key)
    expect(tile(page, "Bill saved, estimated")).to_contain_text(f"${total['estimated_saving']:.4f}")
    expect(tile(page, "Bill, from reported usage")).to_contain_text(f"${total['cost']:.4f}")
    expect(page.get_by_role("rowheader")).to_have_text(["dashboard-agent", "gpt-4.1"])
    expect(page.locator(".chart rect")).to_have_count(30)
    page.get_by_label("Period").select_option("7")
    expect(page.locator(".chart rect")).to_have_count(7)


def test_a_request_is_found_by_its_call_id_and_its_text_stays_text(page, proxy, run):
    sign_in(page, proxy, run.key, "#/conversations")
    page.get_by_role("searchbox").fill(ODD_CALL_ID)
    page.get_by_role("button", name="Find").click()
    expect(page.locator(".bar .facts")).to_contain_text(ODD_CALL_ID)
    expect(page.locator("details")).to_have_count(3)
    expect(open_turn(page, 0).locator("pre").last).to_have_text(HOSTILE)
    result = open_turn(page, 2).locator(".pair").last.locator("pre").first
    assert result.text_content() == f"{HOSTILE}\n{logs.output(1)}"

    page.get_by_role("img").press("End")
    page.get_by_role("img").press("Enter")
    expect(page.locator("ins").last).to_contain_text("same as")
    page.reload()  # the address now names the newest request
    expect(page.locator(".bar .facts")).to_contain_text(run.last.headers["x-litellm-call-id"])


def test_a_downloaded_request_replays_to_the_conversations_figures(page, proxy, run):
    sign_in(page, proxy, run.key, "#/conversations")
    page.get_by_role("link", name=run.conversation[:10]).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download for replay").click()
    result = CliRunner().invoke(main, ["replay", str(download.value.path()), "--json"])
    summary = json.loads(result.stdout)
    served = proxy.http.get(f"/pact/conversations/{run.conversation}").json()["requests"]
    assert summary["requests"] == STEPS
    for side in ("tokens_before", "tokens_after"):
        assert summary[side] == sum(request[side] for request in served)


def test_a_switch_changes_the_policy_of_one_key_or_of_all(page, proxy, provider):
    key = proxy.issue_key("dashboard-switched", "balanced")
    sign_in(page, proxy, proxy.key, "#/keys")

    def switch(subject, policy):
        select = page.get_by_label(f"Policy for {subject}", exact=True)
        select.select_option(policy)
        expect(select.locator("..").get_by_role("status")).to_have_text("Saved")
        return ask_once(proxy, key)["x-pact-policy"]

    assert switch("dashboard-switched", "max") == "max"
    try:
        assert switch("every key", "off") == "off"
        expect(page.locator(".banner")).to_contain_text("Every key is on off.")
        assert switch("every key", "") == "max"
    finally:
        proxy.http.delete("/pact/overrides")
    assert switch("dashboard-switched", "") == "balanced"


def test_a_switch_that_is_refused_goes_back_and_says_why(page, proxy):
    proxy.issue_key("dashboard-refused", "balanced")
    proxy.http.put("/pact/policies/dashboard-gone", json={"extends": "max"}).raise_for_status()
    sign_in(page, proxy, proxy.key, "#/keys")
    select = page.get_by_label("Policy for dashboard-refused")
    expect(select).to_be_visible()
    proxy.http.delete("/pact/policies/dashboard-gone").raise_for_status()
    select.select_option("dashboard-gone")
    expect(select.locator("..").get_by_role("status")).to_contain_text("Not saved.")
    expect(select).to_have_value("")


def test_a_key_sees_nothing_of_another_and_is_signed_out_once_revoked(page, proxy, run):
    sign_in(page, proxy, proxy.issue_key("dashboard-stranger", "balanced"))
    expect(page.locator("main")).to_contain_text("No requests in the last 30 days.")
    expect(page.get_by_role("link", name="Keys")).to_be_hidden()
    page.goto(f"{proxy.url}/pact/ui#/conversations/{run.conversation}")
    expect(page.get_by_role("alert")).to_contain_text("No stored conversation has this id.")
    proxy.http.delete("/pact/keys/dashboard-stranger").raise_for_status()
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("alert")).to_have_text("The proxy no longer accepts this key.")


def test_an_observed_conversation_has_no_text_and_can_be_deleted(page, proxy, provider):
    key = proxy.issue_key("dashboard-observed", "observe")
    conversation = ask_once(proxy, key)["x-pact-conversation"]
    eventually(lambda: requests_of(proxy, key))
    sign_in(page, proxy, key, f"#/conversations/{conversation}")
    expect(page.locator("main")).to_contain_text("This request's text was not stored.")
    expect(page.get_by_role("button", name="Download for replay")).to_have_count(0)
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("main")).to_contain_text("No conversations are stored.")
    assert proxy.http.get(f"/pact/conversations/{conversation}").status_code == 404


def test_a_young_holdout_gives_no_verdict(page, proxy, provider):
    proxy.http.put("/pact/policies/dashboard-trial", json={"holdout": 1}).raise_for_status()
    key = proxy.issue_key("dashboard-trial", "dashboard-trial")
    ask_once(proxy, key)
    eventually(lambda: proxy.client(key).get("/pact/holdout").json())
    sign_in(page, proxy, key, "#/holdout")
    expect(page.locator(".banner")).to_contain_text("Too little data to compare")
    expect(page.get_by_role("columnheader", name="Held out (1)")).to_be_visible()
    expect(page.get_by_role("cell", name="too early to say")).to_have_count(5)


def test_every_page_fits_a_phone(page, proxy, run):
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, proxy, proxy.key)
    headings = {
        "savings": "By model",
        "holdout": "Holdout",
        "keys": "Each key",
        "conversations": "Conversations",
        f"conversations/{run.conversation}": "Tool result",
    }
    for place, heading in headings.items():
        page.goto(f"{proxy.url}/pact/ui#/{place}")
        expect(page.get_by_role("heading", name=heading).first).to_be_visible()
        assert not overflows(page), place
