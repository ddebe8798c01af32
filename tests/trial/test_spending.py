"""Budgets, rate limits, failures and resuming."""

import os
import stat
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import httpx
import pytest

from tests.support import forked
from tests.support.process import clean_environment, eventually
from tests.support.provider import Call, Reply
from tests.trial.runs import steady


def test_calls_in_flight_never_overshoot_the_budget(trial, provider, monkeypatch):
    monkeypatch.setattr("pact_proxy.trial.asking.ANSWERS_TO_WIDEN", 1)
    trial.model, limit = "gpt-4.1", ("--max-tokens", 3000, "--points", 8)
    # Nearly the longest answer that is allowed, where a short one is expected.
    provider.default = Reply("word " * 2900, [Call("bash", {"command": "pytest"})], stall=0.03)
    found = trial.figures("--budget", 0.3, *limit)
    assert 0.25 < provider.bill <= 0.3
    assert found["dollars"] == pytest.approx(provider.bill, abs=1e-6)
    assert "budget" in found["stopped"]

    again = trial.run("--budget", 0.3, *limit, "--yes")
    assert provider.bill <= 0.3
    assert "with a larger --budget" in again.stderr

    found = trial.figures("--budget", 5, *limit)
    assert (found["points"], found["stopped"], len(provider.requests)) == (8, None, 24)


def test_a_budget_below_one_call_buys_none(trial, provider):
    found = trial.figures("--budget", "$0.0001")
    assert (found["verdict"], found["price_assumed"]) == ("too little data", True)
    assert provider.requests == []
    assert trial.figures("--budget", 0, "--price", "0,0", "--points", 1)["points"] == 1


def test_more_points_or_another_policy_reuse_the_answers(trial, provider):
    trial.figures("--points", 2)
    assert trial.figures("--points", 3)["calls"] == 3
    trial.model = "another"
    assert trial.figures("--points", 1)["calls_reused"] == 0
    kept = trial.folder / "home" / "trial-answers.sqlite"
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600


def test_it_waits_as_long_as_a_rate_limit_asks(trial, provider):
    arrivals = []

    class Limiter(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            arrivals.append(time.monotonic())
            is_limited = len(arrivals) == 2
            answer = b'{"error": {"message": "Slow down."}}'
            if not is_limited:
                answer = httpx.post(provider.url + self.path, content=body).content
            self.send_response(429 if is_limited else 200)
            self.send_header("retry-after", "1")
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(answer)

    with ThreadingHTTPServer(("127.0.0.1", 0), Limiter) as server:
        Thread(target=server.serve_forever, args=(0.05,)).start()
        trial.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            found = trial.figures("--points", 2)
        finally:
            server.shutdown()
    assert (found["points"], len(arrivals)) == (2, 7)
    assert arrivals[2] - arrivals[1] >= 1


def test_it_survives_passing_errors(trial, provider):
    provider.say(*[Reply(status=429)] * 5, steady, Reply(status=503))
    assert trial.figures("--points", 1)["points"] == 1


@pytest.mark.parametrize(("status", "calls"), [(401, 1), (400, 3), (500, 4), (429, 10)])
def test_it_gives_up_on_lasting_ones(trial, provider, status, calls):
    provider.default = Reply("Not today.", status=status)
    found = trial.figures(status=1)
    assert "Not today." in found["stopped"]
    assert (len(provider.requests), found["dollars"]) == (calls, 0)


def test_after_a_kill_only_the_call_in_flight_is_made_again(trial, provider):
    provider.say(*[steady] * 4, Reply("Too late.", stall=120))
    command = [Path(sys.executable).with_name("pact-proxy"), *trial.arguments("--points", 3, "-y")]
    env = clean_environment() | {"PACT_HOME": os.environ["PACT_HOME"]}
    process = forked.spawn(command, Path.cwd(), env, sys.__stdout__, sys.__stderr__)
    try:
        eventually(lambda: len(provider.requests) == 5, 300)
    finally:
        process.kill()
        process.wait()
    found = trial.figures("--points", 3)
    assert (found["points"], found["calls_reused"], len(provider.requests)) == (3, 4, 10)
    assert found["dollars"] > 4096 * 15e-6  # the lost call counts, at its worst
