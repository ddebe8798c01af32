"""`pact-proxy run` gives each command the one local proxy."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from pact_proxy.serving.local.identity import identity
from pact_proxy.serving.local.keys import RunKeys
from tests.core.chat import BLOCK, MUSING
from tests.support.forked_local import forking_its_proxy
from tests.support.process import clean_environment, eventually, free_port, untraced
from tests.support.provider import Reply
from tests.support.proxy import SCRIPTS

CALL = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
BODY = {
    "model": "local",
    "tools": [{"type": "function", "function": {"name": "bash"}}],
    "messages": [
        {"role": "user", "content": "Fix the build."},
        {"role": "assistant", "content": MUSING + BLOCK, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "Makefile"},
    ],
}
# It is told nothing: OpenAI's client finds the proxy and its key in the environment.
AGENT = """
import json, os, sys, openai

reply = openai.OpenAI().chat.completions.create(**json.load(sys.stdin))
print(os.environ["PACT_URL"], reply.choices[0].message.content)
sys.exit(3)
"""
WAITING = "echo $PACT_URL $PACT_KEY $$; exec cat"  # the test makes its requests
LINE = re.compile(
    r"pact-proxy: (\d+) requests?; about \d+ input tokens went out as (\d+)\. "
    r"Saved (\d+) tokens; the model has no known price\."
)


class User:
    def __init__(self, folder, *options):
        self.home, self.options = folder / ("a folder with a long name " * 4), options
        self.env = {**untraced(clean_environment()), "PACT_HOME": str(self.home)}
        self.env["HOME"] = str(folder)

    def start(self, *words, **env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [SCRIPTS / "pact-proxy", *words]
        return subprocess.Popen(command, env=self.env | env, text=True, **pipes)

    def type(self, *words, given="", **env):
        process = self.start(*words, **env)
        out, err = process.communicate(given, timeout=240)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    @contextmanager
    def terminal(self, script=WAITING, **env):
        with self.start("run", *self.options, "--", "sh", "-c", script, **env) as run:
            run.url, run.key, pid = run.stdout.readline().split()
            run.agent = psutil.Process(int(pid))
            yield run

    def proxies(self):
        return [int(pid) for pid in re.findall(r"Process +(\d+)", self.type("status").stdout)]


@pytest.fixture(scope="module")
def user(provider_server, tmp_path_factory):
    model = ["--model", "local", "--api-base", f"{provider_server.url}/v1"]
    user = User(tmp_path_factory.mktemp("user"), *model)
    yield user
    user.type("stop")


@pytest.fixture
def restarter(user, tmp_path):
    """A user whose proxies start quickly, as forks. Those need the fork server's HOME."""
    other = User(tmp_path, *user.options)
    other.env |= untraced(clean_environment()) | forking_its_proxy()
    yield other
    other.type("stop")


def call(run, method="POST", path="/v1/chat/completions", key=None):
    headers = {"authorization": f"Bearer {key or run.key}"}
    with httpx.Client(base_url=run.url, trust_env=False, verify=False, timeout=240) as http:
        return http.request(method, path, headers=headers, json=BODY if method == "POST" else None)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def can_be_taken(url):
    try:
        socket.create_server(("127.0.0.1", urlsplit(url).port)).close()
    except OSError:
        return False
    return True


def test_five_at_once_share_a_proxy_and_their_lines_add_up_to_the_ledger(user, provider):
    runs = [
        user.start("run", *user.options, "--", "sh", "-c", WAITING, TERM_SESSION_ID=str(number))
        for number in range(5)
    ]
    for run in runs:
        run.url, run.key, _ = run.stdout.readline().split()
    for number, run in enumerate(runs):
        assert all(call(run).is_success for _ in range(number + 1))
    status = user.type("status").stdout
    screens = [run.communicate()[1] for run in runs]

    assert len({run.url for run in runs}) == len(user.proxies()) == 1
    assert "5: sh, sh, sh, sh, sh" in status
    assert "".join(screens).count("Starting the proxy, with policy balanced.") == 1
    lines = [LINE.fullmatch(screen.splitlines()[-1]).groups() for screen in screens]
    requests, sent, saved = (list(map(int, column)) for column in zip(*lines, strict=True))
    total = call(runs[0], "GET", "/pact/savings").json()["total"]  # it has outlived them
    assert requests == [1, 2, 3, 4, 5]
    assert (total["requests"], total["input_tokens"]) == (15, sum(sent))
    assert total["estimated_tokens_saved"] == sum(saved) > 0


def test_the_command_keeps_its_input_output_and_status(user, provider):
    provider.say(Reply("Built."))

    command = [sys.executable, "-c", AGENT]
    result = user.type("run", *user.options, "--", *command, given=json.dumps(BODY))

    assert result.returncode == 3, result.stderr
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+ Built\.\n", result.stdout)
    sent = [message["content"] for message in provider.last.history]
    assert sent == ["Fix the build.", BLOCK, "Makefile"]
    assert LINE.fullmatch(result.stderr.splitlines()[-1])


def test_the_proxy_is_the_users_alone(user, provider):
    with user.terminal() as run:
        wrong = run.key[:-1] + "01"[run.key[-1] == "0"]
        assert call(run, key=wrong).status_code == 401
        assert call(run).is_success
        (proxy,) = user.proxies()
        shown = str(psutil.Process(proxy).cmdline()) + user.type("status").stdout

    shown += (user.home / "run.log").read_text() + str(provider.last.headers)
    assert run.key not in shown
    assert (user.home / "master-key").read_text().strip() not in shown
    for name in ("local", "run.log", "master-key"):
        assert not (user.home / name).stat().st_mode & 0o077


@pytest.mark.parametrize(
    ("users", "given", "path", "is_let_in"),
    [
        ("k" * 40, "k" * 40, "/v1/messages", True),
        ("k" * 40, "j" * 40, "/v1/messages", False),
        ("k" * 40, "k" * 40, "/pact/conversations", False),
        ("dummy", "dummy", "/v1/messages", False),
        ("", "", "/v1/messages", False),
    ],
)
def test_a_script_of_the_agent_may_use_the_users_key(users, given, path, is_let_in, monkeypatch):
    async def echo(scope, receive, send):
        await PlainTextResponse(str(scope["headers"]))(scope, receive, send)

    monkeypatch.setenv("ANTHROPIC_API_KEY", users)
    http = TestClient(RunKeys(echo, "the master key", names_models=False))

    assert ("the master key" in http.post(path, headers={"x-api-key": given}).text) == is_let_in


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_agent(user, number):
    with user.terminal() as run:
        run.send_signal(number)

        assert run.wait(30) == 128 + number


def test_a_run_that_is_killed_leaves_no_orphan(user):
    with user.terminal() as run:
        eventually(lambda: "1: sh" in user.type("status").stdout)
        run.kill()

        eventually(lambda: has_ended(run.agent))


def test_what_a_command_leaves_behind_holds_the_proxy_until_it_ends(user):
    with user.terminal("sleep 300 >/dev/null 2>&1 & echo $PACT_URL $PACT_KEY $!") as run:
        assert "The proxy stays" in run.communicate(timeout=60)[1]
    eventually(lambda: "1: sh (in the background)" in user.type("status").stdout)

    run.agent.terminate()

    eventually(lambda: "none; it ends in" in user.type("status").stdout, 60)


def test_a_proxy_that_dies_or_is_stopped_keeps_its_address(restarter, provider):
    user = restarter
    with user.terminal() as run:
        (first,) = user.proxies()
        os.kill(first, signal.SIGKILL)

        assert not can_be_taken(run.url)
        assert call(run).is_success
        assert user.proxies() not in ([], [first])

        assert "starts again with the next request of sh" in user.type("stop").stdout
        assert user.type("status").stdout == "No local proxy is running.\n"
        assert not can_be_taken(run.url)
        assert not has_ended(run.agent)
    assert run.returncode == 0


@pytest.mark.parametrize("way", ["idle", "own port"])
def test_it_comes_back_on_demand_and_ends_by_itself(way, restarter, provider):
    port = ["--port", str(free_port())] if way == "own port" else []
    user = restarter
    user.options += tuple(port)
    with user.terminal(PACT_IDLE_SECONDS="1") as run:
        user.type("stop")
        assert call(run).is_success
        (proxy,) = map(psutil.Process, user.proxies())
        assert LINE.search(run.communicate()[1])

    assert can_be_taken(run.url) == bool(port)
    eventually(lambda: has_ended(proxy))


@pytest.mark.parametrize(
    ("change", "is_shared"),
    [
        ({"TERM_SESSION_ID": "2", "VIRTUAL_ENV": "/other", "PACT_KEY": "an outer run's"}, True),
        ({"ANTHROPIC_API_KEY": "another"}, False),
        ({"GROQ_API_KEY": "new"}, False),
        ({"AWS_PROFILE": "work"}, False),
        ({"https_proxy": "http://127.0.0.1:1"}, False),
        ({"MY_SECRET": "another"}, False),
        ("mine.yaml", False),
        ("litellm.yaml", False),
        ("models.yaml", False),
        ("notes.txt", True),
    ],
    ids=str,
)
def test_only_equal_settings_and_credentials_share(change, is_shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("extends: max")
    (tmp_path / "litellm.yaml").write_text("include: [models.yaml]")
    (tmp_path / "models.yaml").write_text("api_key: os.environ/MY_SECRET")
    (tmp_path / "notes.txt").touch()
    options = {"config": "litellm.yaml", "policy": "mine.yaml"}
    before = identity(options)

    if isinstance(change, str):
        os.utime(change, (1, 1))
    for name, value in () if isinstance(change, str) else change.items():
        monkeypatch.setenv(name, value)

    assert (identity(options) == before) == is_shared


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["--", "no-such-agent"], "no-such-agent: command not found"),
        (["--config", "missing.yaml", "--", "true"], "missing.yaml: No such file or directory"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_proxy(words, line, tmp_path):
    user = User(tmp_path)

    result = user.type("run", *words)

    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, f"Error: {line}")
    assert not list(user.home.glob("local/*.sock"))


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ("{}", "Gemini CLI needs GEMINI_API_KEY in the environment, or --model."),
        (
            '{"security": {"auth": {"selectedType": "oauth-personal"}}}',
            "Gemini CLI's login cannot go through a proxy. "
            "To pay by the token instead, set GEMINI_API_KEY.",
        ),
    ],
    ids=["no key", "only a login"],
)
def test_an_agent_that_nothing_would_pay_for_does_not_start(settings, line, tmp_path):
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/settings.json").write_text(settings)
    (tmp_path / "gemini").symlink_to(sys.executable)

    result = User(tmp_path).type("run", "--", tmp_path / "gemini")

    assert (result.returncode, result.stderr) == (1, f"Error: {line}\n")
