"""Plays a generated run through one compactor, request by request."""

import os
from functools import cache
from typing import NamedTuple
from zlib import crc32

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from pact_proxy.core.compactor import Compactor
from pact_proxy.core.policy import PRESETS
from pact_proxy.dialects import DIALECTS
from pact_proxy.models.profile import ModelProfile, profile_of
from tests.core.promises import wire
from tests.core.promises.scripts import scripts, steps_of

EXAMPLES = int(os.environ.get("PACT_TEST_EXAMPLES", 8))  # for each dialect and compacting preset
PROFILES = {
    "unknown": ModelProfile(),
    "claude": profile_of("claude-sonnet-4-5", {}),
    "bound thinking": profile_of("claude-opus-5-5", {"max_input_tokens": 5000}),
    "deepseek": profile_of("deepseek-reasoner", {}),
    "small window": ModelProfile(window=4000),
}


class Request(NamedTuple):
    body: dict
    sent: dict
    folded_now: bool
    before: list[wire.Seen]
    after: list[wire.Seen]


class Play:
    def __init__(self, script, dialect, policy):
        self.script, self.dialect, self.policy = script, dialect, PRESETS[policy]
        self.steps = steps_of(script)
        self.warm = Compactor()
        ends = range(len(self.steps) + 1)
        self.requests = [self.send(self.body(self.steps[:end]), self.warm) for end in ends]

    def body(self, steps):
        return wire.body_of(steps, self.dialect, self.script.text_actions)

    def send(self, body, compactor=None):
        dialect, profile = DIALECTS[self.dialect], PROFILES[self.script.model]
        reading = dialect.read(body)
        result = (compactor or Compactor()).compact(reading.request, self.policy, profile)
        sent = body | dialect.write(body, reading, result.forms)
        return Request(body, sent, result.folded_now, wire.read(body), wire.read(sent))


def for_every_run(check, dialects=DIALECTS):
    """Makes a test of `check(play)`. All such tests draw the same runs, and play each once."""

    @pytest.mark.parametrize("policy", PRESETS)
    @pytest.mark.parametrize("dialect", dialects)
    def test(dialect, policy):
        examples = EXAMPLES if PRESETS[policy].mode == "compact" else 2

        @seed(crc32(f"{dialect} {policy}".encode()))
        @settings(
            max_examples=examples,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # to shrink a whole run would take minutes
            suppress_health_check=list(HealthCheck),
        )
        @given(scripts)
        def holds(script):
            check(_played(script, dialect, policy))

        holds()

    return test


def where_markers_exist(check):
    """Gemini's API has no cache markers."""
    return for_every_run(check, [name for name in DIALECTS if name != "gemini"])


_played = cache(Play)
