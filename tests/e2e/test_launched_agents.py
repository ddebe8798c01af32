"""`pact-proxy run -- AGENT` is the whole set-up, and the agent works as it does without it. The
agents are real, and on their own defaults."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.e2e.agents import hosts, scenario
from tests.e2e.agents.launched import LAUNCHED
from tests.e2e.agents.sealed import PROVIDER_KEY, Sealed

COMPARED = ("claude", "codex", "gemini")
FOLDED = re.compile(r"\[Folded \d+ ")
SAVED = re.compile(r"Saved [\d,]+ tokens and about \$[\d.]+ of \$[\d.]+\.")
SECOND_SKILL = "antigravity-support"  # Gemini CLI lists its own two in either order, by chance
OFF = ("--policy", "off")

HISTORY = r"body/(messages|input|contents)/.*"
RECALL = r"body/tools/.*/mcp_pact_pact_recall/.*"
HOME = re.compile(r"/[^\s`]*/home(?=/\.gemini)")  # recall needs a stand-in for it
HINTS = "headers/x-claude-code-prev-tool-durations"  # of another turn
# What differs between any two sessions.
BY_CHANCE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}|\b\d{10,}(\.\d+)?"
    r"|(?<=Wall time )[\d.]+|(?<=PGID: )\d+|\w{7}(?= Start)|(?<=Bash=)\d+"
)
# All else that may differ from a call straight to the provider. docs/agents.md lists it.
MAY_DIFFER = {
    "all": [r"headers/(connection|content-length|accept-encoding)"],
    "claude": [  # it does all this itself, behind any base URL
        r"headers/(x-client-request-id|x-claude-code-sandy-plover)",
        r"headers/anthropic-beta/(prompt-caching-scope|cache-diagnosis|thinking-binding-controls"
        r"|mid-conversation-system-clear-at|cyber-verification-status)-.*",
        r"body/(diagnostics/.*|metadata/user_id|system/.*)",  # the prompt's text is compared
        r"body/tools/.*/eager_input_streaming",  # at Anthropic, a flag from its servers sets it
    ],
    "codex": ["headers/x-codex-installation-id"],  # likewise
    "gemini": [],
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Sealed(tmp_path_factory.mktemp("shared")) as sealed:
        (sealed.home / ".gemini").mkdir()  # by itself, Gemini CLI would ask how to sign in
        chosen = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        chosen["skills"] = {"disabled": [SECOND_SKILL]}
        (sealed.home / ".gemini/settings.json").write_text(json.dumps(chosen))
        yield sealed


@pytest.fixture
def sealed(tmp_path):
    with Sealed(tmp_path) as sealed:
        yield sealed


@pytest.fixture(scope="module", params=COMPARED)
def runs(request, shared):
    """Each of the first two sessions is resumed the other way, at the account's limit."""
    name, resume = request.param, LAUNCHED[request.param].resume
    no_recall = {"PACT_STORE_TEXT": "false"}  # or the agent gets one more tool
    off = {
        "options": OFF,
        "env": {LAUNCHED[each].key: PROVIDER_KEY for each in COMPARED} | no_recall,
    }
    return SimpleNamespace(
        name=name,
        direct=shared.finish(name, options=None, builds=1, finish="Done without it."),
        resumed_through=shared.run(name, **off, args=resume, at_limit=True),
        off=shared.finish(name, **off, builds=1, finish="Done through it."),
        resumed_direct=shared.run(name, options=None, args=resume, at_limit=True),
        balanced=shared.finish(name, builds=3 if name == "claude" else scenario.BUILDS),
    )


def leaves(value, place):
    if not isinstance(value, dict | list):
        return {place: HOME.sub("~", BY_CHANCE.sub("?", str(value)))}
    is_named = place.endswith("functionDeclarations")
    listed = ((item["name"] if is_named else at, item) for at, item in enumerate(value))
    items = value.items() if isinstance(value, dict) else listed
    return {k: v for name, item in items for k, v in leaves(item, f"{place}/{name}").items()}


def differences(name, direct, proxied, *also):
    def flat(request):
        betas = dict.fromkeys(request.headers.get("anthropic-beta", "").split(","), True)
        headers = leaves(request.headers | {"anthropic-beta": betas}, "headers")
        prompt = " ".join(block["text"] for block in request.body.get("system", ())[1:]).split()
        return {"path": request.path, "prompt": prompt} | headers | leaves(request.body, "body")

    ours, theirs = flat(proxied), flat(direct)
    allowed = re.compile("|".join([*MAY_DIFFER["all"], *MAY_DIFFER[name], *also]))
    places = (place for place in ours | theirs if not allowed.fullmatch(place))
    return {p: (theirs.get(p), ours.get(p)) for p in places if ours.get(p) != theirs.get(p)}


def calls(outcome):
    return [sent for path, sent in outcome.wire if b"Go on." in sent]


def check_folds(name, outcome):
    agent, last = LAUNCHED[name], outcome.turns[-1]
    for request in outcome.requests:
        assert request.model.startswith(agent.model)
        assert PROVIDER_KEY in str(request.headers)
    line = outcome.screen.rpartition("pact-proxy: ")[2]
    assert SAVED.search(line) or (name == "claude" and "before that paid off" in line)
    folds = len(FOLDED.findall(json.dumps(last.history)))
    # Where a rewrite of the cache costs twenty reads, only early folds pay.
    assert folds > (0 if agent.model.startswith(("gpt-", "claude-")) else scenario.BUILDS / 2)
    if name == "aider":  # it sends no cache markers, and its user's words lie among the outputs
        assert json.dumps(last.history).count("Go on.") == scenario.BUILDS + 1
        assert sum(turn.usage.cache_read for turn in outcome.turns) > 0


def check_recall(outcome):
    """The model asked for the first build's log again, and has all of it."""
    assert json.dumps(outcome.turns[-1].history[-2:]).count("src/part0/unit") == 110


def test_under_off_the_provider_gets_what_it_gets_without_us(runs):
    """Each reply is in the next request, so those are equal too."""
    assert [r.model for r in runs.off.requests] == [r.model for r in runs.direct.requests]
    for direct, proxied in zip(runs.direct.turns, runs.off.turns, strict=True):
        assert differences(runs.name, direct, proxied) == {}
    assert SECOND_SKILL not in str(runs.off.turns[0].body)
    assert "Done through it." in runs.off.screen
    assert "policy off changes no request" in runs.off.screen


def test_under_balanced_only_the_history_differs(runs):
    for proxied in runs.balanced.turns:
        assert differences(runs.name, runs.direct.turns[-1], proxied, HISTORY, RECALL, HINTS) == {}
    if runs.name == "claude":  # its default model binds thinking, so nothing folds in mid-task
        assert not FOLDED.search(json.dumps(runs.balanced.turns[-1].history))
    else:
        check_folds(runs.name, runs.balanced)
        check_recall(runs.balanced)


def test_claude_code_folds_and_recalls_on_a_model_that_allows_it(shared):
    args = (*LAUNCHED["claude"].args, "--model", "claude-sonnet-4-6")

    outcome = shared.finish("claude", args=args)

    check_folds("claude", outcome)
    check_recall(outcome)


def test_a_session_is_resumed_across_the_proxy_both_ways(runs):
    assert b"Done without it." in calls(runs.resumed_through)[-1]
    assert b"Done through it." in calls(runs.resumed_direct)[-1]


def test_a_429_that_forbids_a_retry_makes_no_more_calls(runs):
    assert len(calls(runs.resumed_through)) == len(calls(runs.resumed_direct))
    assert runs.resumed_through.status == runs.resumed_direct.status != 0
    assert "Nothing was saved: the provider refused every request." in runs.resumed_through.screen


def test_a_background_job_outlasts_run_and_keeps_haiku(shared):
    settings = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [PROVIDER_KEY[-20:]]},
        "projects": {str(shared.repository): {"hasTrustDialogAccepted": True}},
    }
    (shared.home / ".claude.json").write_text(json.dumps(settings))
    args = ("--bg", scenario.TASK, "--allowedTools", "Bash", "--permission-mode", "acceptEdits")

    outcome = shared.finish("claude", args=args, builds=0, in_background=True)

    assert "backgrounded" in outcome.screen
    assert any("haiku" in request.model for request in outcome.requests)
    assert not any("x-client-request-id" in turn.headers for turn in outcome.turns)  # as if direct


@pytest.mark.parametrize("name", [name for name in LAUNCHED if name not in COMPARED])
@pytest.mark.more_agents
def test_it_finishes_a_task_that_folds(name, sealed):
    """Where only two outputs fold, to recall one can cost more than both have saved."""
    check_folds(name, sealed.finish(name, recalls=False))
    if LAUNCHED[name].recall:
        check_recall(sealed.finish(name))


@pytest.mark.parametrize("name", [name for name in LAUNCHED if name != "aider"])
@pytest.mark.more_agents
def test_it_runs_on_a_model_of_ones_own(name, shared):
    options = ("--model", "local", "--api-base", "URL/v1")

    outcome = shared.finish(name, builds=1, env={}, options=options)

    assert {request.model for request in outcome.requests} == {"local"}


@pytest.mark.more_agents
def test_a_login_never_reaches_another_server(sealed):
    hosts.log_claude_in(sealed.home)
    options = ("--model", "anthropic/local", "--api-base", "URL")

    outcome = sealed.finish("claude", builds=1, env={}, options=options)

    assert hosts.CLAUDE_TOKEN not in str(outcome.requests)
    assert outcome.screen.count("login is not used. This run is billed by the token") == 2


@pytest.mark.more_agents
def test_codex_keeps_its_login_and_project_although_a_key_is_set(sealed):
    hosts.log_codex_in(sealed.home)

    outcome = sealed.finish("codex", env={"OPENAI_API_KEY": PROVIDER_KEY, "OPENAI_PROJECT": "mine"})

    for request in outcome.requests:
        assert request.headers["authorization"] == f"Bearer {hosts.CHATGPT_TOKEN}"
        assert request.headers["openai-project"] == "mine"
    assert FOLDED.search(json.dumps(outcome.turns[-1].history))


@pytest.mark.more_agents
def test_gemini_cli_is_told_to_leave_its_login_and_keeps_its_files(sealed):
    settings = sealed.home / ".gemini/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        text := '// mine\n{"security": {"auth": {"selectedType": "oauth-personal"}}}'
    )
    (settings.parent / "GEMINI.md").write_text("Always mind the gap.")

    outcome = sealed.finish("gemini", builds=1)

    assert outcome.screen.count("billed by the token, to GEMINI_API_KEY.") == 2
    assert "Always mind the gap." in json.dumps(outcome.turns[0].body)
    assert settings.read_text() == text
    assert any(settings.parent.glob("tmp/*/chats/*"))  # so it can be resumed
