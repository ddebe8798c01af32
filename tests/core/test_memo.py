"""The memo says beforehand when a walk would hold up other requests, and lets idle ones go."""

import gc
from types import SimpleNamespace

import pytest

from pact_proxy.compactor import Compactor
from pact_proxy.core import memo
from pact_proxy.core.memo import IDLE_SECONDS, TooMuchNew
from pact_proxy.core.policy import PRESETS
from pact_proxy.core.profile import Profile
from pact_proxy.core.slots import Slot
from pact_proxy.dialects import CHAT
from tests.core.chat import TOOLS, builds, run, source, step


def plan(compactor, steps, hurried):
    request = CHAT.read({"messages": run(*steps), "tools": TOOLS}).request
    return compactor.plan(request, PRESETS["balanced"], Profile(), hurried=hurried)


def test_a_long_conversation_is_taken_in_a_hurry_only_once_it_is_known():
    compactor, steps = Compactor(), builds(30)
    with pytest.raises(TooMuchNew):
        plan(compactor, steps[:-1], hurried=True)
    plan(compactor, steps[:-1], hurried=False)

    assert plan(compactor, steps, hurried=True) == plan(Compactor(), steps, hurried=False)


def test_a_refused_turn_leaves_the_conversation_known():
    compactor, steps = Compactor(), builds(30)
    known = plan(compactor, steps, hurried=False)
    with pytest.raises(TooMuchNew):
        plan(compactor, [*steps, step("make all", source("all", 2000))], hurried=True)

    assert plan(compactor, steps, hurried=True) == known


def test_an_idle_conversation_is_freed_without_the_garbage_collector(monkeypatch, request):
    def slots_alive():
        return sum(type(held) is Slot for held in gc.get_objects())

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(memo, "time", clock)
    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    compactor, before = Compactor(), slots_alive()
    plan(compactor, builds(30), hurried=False)
    clock.now = IDLE_SECONDS - 1
    plan(compactor, [step("ls", "a.py")], hurried=False)
    assert slots_alive() == before + 31 + 2

    clock.now = IDLE_SECONDS + 1
    plan(compactor, [step("ls", "a.py")], hurried=False)
    assert slots_alive() == before + 2
