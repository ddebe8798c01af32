"""A proxy is killed or told to stop, in the middle of conversations."""

import signal
from contextlib import ExitStack

import httpx

from tests.e2e.faults.rig import (
    LONG_REPLY,
    held_stream,
)
from tests.support.conversation import DIALECTS
from tests.support.metrics import metric
from tests.support.process import eventually


def is_scraped(replica):
    """What Prometheus records as `up`."""
    try:
        return replica.http.get("/pact/metrics").is_success
    except httpx.TransportError:
        return False


def test_a_run_moves_off_a_killed_proxy_and_back(run, replicas):
    first, second = replicas
    first.kill()
    assert (is_scraped(first), is_scraped(second)) == (False, True)

    first.start()
    assert run.stored_outputs(second) == run.outputs[:-1]
    run.step(second)
    run.step(second)
    run.step(first.wait())

    assert metric(first, "pact_requests_total") == 1
    run.wait_until_stored()


def test_sigterm_lets_open_streams_finish(run, replicas, provider):
    staying, leaving = replicas
    with ExitStack() as stack:
        streams = [stack.enter_context(held_stream(leaving, provider, d)) for d in DIALECTS]
        assert metric(leaving, "pact_open_streams") == 3
        run.step(leaving)

        leaving.send(signal.SIGTERM)
        eventually(lambda: not is_scraped(leaving))
        assert leaving.running

        for _, release in streams:
            release.set()
        chat, messages, responses = (list(events) for events, _ in streams)

    said = "".join(event["choices"][0]["delta"].get("content") or "" for event in chat)
    assert said == LONG_REPLY[12:]
    assert messages[-1]["type"] == "message_stop"
    assert responses[-1]["response"]["output"][0]["content"][0]["text"] == LONG_REPLY
    eventually(lambda: not leaving.running)
    assert run.stored_outputs(staying) == run.outputs[:-1]
    run.step(staying)
