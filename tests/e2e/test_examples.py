"""The examples, run as their README says, through the real proxy."""

import json
import re
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.support.process import clean_environment
from tests.support.provider import Reply

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, proxy, key, model="deepseek"):
    return subprocess.run(
        [sys.executable, EXAMPLES / example, "--model", model],
        env={**clean_environment(), "PACT_URL": proxy.url, "PACT_KEY": key},
        capture_output=True,
        text=True,
        timeout=300,
    )


def wordy_model():
    """Numbers each of its replies, and writes the block only when asked to."""
    numbers = count()

    def reply(request):
        number = next(numbers)
        block = (
            f"<summary>\nAction Required: go on\nEnvironment State: record-{number}.\n"
            "Action Result: done\n</summary>\n"
        )
        asked = "Action Required" in request.history[0]["content"]
        prose = f"This is prose-{number}. " + "I weigh each of the facts once more. " * 40
        text = f"{block if asked else ''}{prose}\n**Answer:** {100 + number}."
        return Reply(text, reasoning=f"This is thought-{number}.")

    return reply


def heard(request, kind):
    """The numbers of the peers' replies of which this kind of text is in the request."""
    prompts = [message for message in request.history if message["role"] == "user"]
    return [int(number) for number in re.findall(rf"{kind}-(\d+)", json.dumps(prompts))]


@pytest.mark.parametrize(
    ("example", "peers"),
    [
        ("split_evidence.py", [[], [0], [1], [0, 2], [1, 3]]),
        ("sequential_pipeline.py", [[], [0], [0, 1], [0, 1, 2]]),
    ],
)
def test_peers_hear_everything_without_pact_and_only_records_with_it(
    proxy, provider, example, peers
):
    provider.default = wordy_model()
    result = run(example, proxy, proxy.key)
    assert result.returncode == 0, result.stderr
    assert provider.refusals == []

    calls = len(peers)
    plain, shared = provider.requests[:calls], provider.requests[calls:]
    assert [heard(request, "prose") for request in plain] == peers
    assert [heard(request, "thought") for request in plain] == peers
    assert [[n - calls for n in heard(request, "record")] for request in shared] == peers
    assert not any(heard(request, "(?:prose|thought)") for request in shared)

    _, *rows, verdict = result.stdout.splitlines()
    for row, requests, answer in zip(
        rows, (plain, shared), (99 + calls, 99 + 2 * calls), strict=True
    ):
        read = sum(request.usage.input for request in requests)
        written = sum(request.usage.output for request in requests)
        *counts, seconds, given = row.split()[2:]
        assert counts == [f"{read:,}", f"{written:,}", f"{read + written:,}"]
        assert (given, float(seconds) >= 0) == (str(answer), True)
    assert re.fullmatch(r"PACT used \d+% fewer tokens\.", verdict)


def test_a_key_that_cannot_join_a_channel_is_told_so(proxy, provider):
    result = run("sequential_pipeline.py", proxy, proxy.issue_key("examples-observer", "observe"))
    assert result.returncode == 1
    assert "did not share records (channel-off)" in result.stderr
    assert result.stdout == ""


def test_an_unknown_model_is_named_without_a_traceback(proxy, provider):
    result = run("split_evidence.py", proxy, proxy.key, model="no-such-model")
    assert result.returncode == 1
    assert "no-such-model" in result.stderr
    assert "Traceback" not in result.stderr
