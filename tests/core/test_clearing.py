"""Where thinking is bound, the provider clears old results, and nothing that was sent changes."""

from itertools import pairwise

import pytest

from pact_proxy.compactor import Compactor
from pact_proxy.core.policy import extend
from pact_proxy.core.providers.clearing import PLACEHOLDER
from pact_proxy.core.providers.profile import Tier, profile_of
from pact_proxy.core.steps.clear import HEADING
from pact_proxy.core.turns import as_sent
from pact_proxy.dialects import CHAT
from pact_proxy.dialects.context_edits import with_clearing
from tests.core.chat import MUSING, TOOLS, run, send, source, step

BOUND = profile_of("claude-opus-5-5", {})._replace(clears=True)
NEVER_PAYS = BOUND._replace(cache_read=0.001)


def views(count, start=0):
    """Output that no step trims as it arrives, and that is soon stale."""
    return [step(f"cat part{n}.txt", source(f"part {n}", 80)) for n in range(start, start + count)]


def requests(steps, profile=BOUND, **policy):
    chosen = extend("mine", {"keep_output_turns": 1, "keep_code_turns": 1, **policy})
    compactor = Compactor()
    bodies = ({"messages": run(*steps[:end]), "tools": TOOLS} for end in range(1, len(steps) + 1))
    return [compactor.plan(CHAT.read(body).request, chosen, profile).compaction for body in bodies]


def seen(compaction):
    """Each turn's results, as the model reads them."""
    turns = map(as_sent, compaction.turns[1:], compaction.forms_read[1:])
    return ["\n".join(entry.text for entry in turn.entries) for turn in turns]


def is_append_only(plans):
    return all(a.forms == b.forms[:-1] for a, b in pairwise(plans))


@pytest.mark.parametrize("preset", ["balanced", "max"])
def test_old_results_are_cleared_in_batches_and_no_text_changes(preset):
    plans = requests(views(40), extends=preset)
    assert is_append_only(plans)
    assert 1 <= sum(plan.folded_now for plan in plans) <= 10
    for earlier, later in pairwise(plans):
        assert (seen(earlier) != seen(later)[:-1]) == later.folded_now
        assert seen(later)[-1].startswith(later.turns[-1].entries[0].text)
    assert seen(plans[-1])[0] == PLACEHOLDER
    assert plans[-1].sizes.after < plans[-1].sizes.before / 2
    assert "thinking-bound" not in plans[-1].skipped


@pytest.mark.parametrize(
    ("profile", "policy"),
    [(BOUND, {"provider_clearing": False}), (BOUND._replace(clears=False), {})],
)
def test_it_can_be_turned_off_and_needs_a_provider_that_offers_it(profile, policy):
    last = requests(views(20), profile, **policy)[-1]
    assert (last.clearing, last.skipped) == (None, ("thinking-bound",))
    assert last.sizes.after == last.sizes.before


def test_a_protected_tool_is_spared_by_name():
    steps = [step("rules", source("rules"), tool="lookup"), *views(30)]
    last = requests(steps, protect_tools=["lookup"])[-1]
    assert last.clearing.spared_tools == ("lookup",)
    assert seen(last)[:2] == [source("rules"), PLACEHOLDER]


def test_the_boundary_stops_at_a_protected_result_of_a_tool_in_common_use():
    steps = [*views(12), step("cat SPEC.md", source("spec")), *views(20, start=12)]
    last = requests(steps, protect_paths=["SPEC.md"])[-1]
    assert seen(last)[0] == PLACEHOLDER
    assert seen(last)[12].startswith(source("spec"))
    assert PLACEHOLDER not in seen(last)[12:]


def test_a_large_view_in_use_holds_the_boundary_and_a_small_one_moves_along():
    large, small = (step("cat app.py", source("app", lines)) for lines in (80, 20))
    held, moved = (requests([view, *views(40)], keep_code_turns=100) for view in (large, small))
    assert held[-1].clearing is None
    assert sum(plan.folded_now for plan in moved) > 1
    assert all("\n".join(seen(plan)).count(source("app", 20)) == 1 for plan in moved)
    assert seen(moved[-1])[0] == PLACEHOLDER
    assert HEADING in "\n".join(seen(moved[-1]))
    assert is_append_only(moved)


@pytest.mark.parametrize("gap", range(1, 16, 2))
def test_the_text_of_a_new_output_is_never_behind_a_pointer_to_a_cleared_result(gap):
    again = step("cat copy.txt", source("part 0", 80))
    plans = requests([*views(gap), again, *views(12, start=gap)])
    assert is_append_only(plans)
    for results in map(seen, plans[gap:]):
        is_pointer = results[gap] != PLACEHOLDER and "row 40 " not in results[gap]
        assert not is_pointer or "row 40 " in results[0]


def test_a_full_window_is_cleared_before_anything_is_folded():
    plans = requests(views(30), NEVER_PAYS._replace(window=20_000))
    assert is_append_only(plans)
    assert max(plan.sizes.after for plan in plans) * BOUND.vocabulary < 20_000
    assert requests(views(30), NEVER_PAYS)[-1].clearing is None


@pytest.mark.parametrize("model", ["claude-haiku-5-5", "gpt-6-astra"])
def test_a_run_stays_under_a_tier_only_where_that_pays(model):
    def largest(dearer):
        tiers = (Tier(60_000, dearer, 1),)
        profile = profile_of(model, {})._replace(tiers=tiers, clears=True, cache_read=0.02)
        plans = requests(views(80), profile, keep_output_turns=500, keep_code_turns=500)
        assert sum(plan.folded_now for plan in plans) <= 8
        return max(plan.sizes.after for plan in plans) * profile.vocabulary

    assert largest(5) < 60_000 < largest(1.01)


def test_a_wordy_agent_is_not_asked_for_blocks_unless_the_policy_insists():
    messages = run(*(step(f"ls {n}", "a.py", MUSING * 30) for n in range(5)))
    assert "<summary>" in str(send(messages).messages)
    assert "<summary>" not in str(send(messages, profile=BOUND).messages)
    assert "<summary>" in str(send(messages, "pact", BOUND).messages)


def test_the_providers_own_calls_do_not_push_the_boundary_on():
    def turn(*kinds):
        return {"role": "assistant", "content": [{"type": kind} for kind in kinds]}

    old, new = turn("server_tool_use", "tool_use"), turn("server_tool_use", "tool_use")
    clearing = requests(views(20))[-1].clearing._replace(keep=2)
    edits = with_clearing({"messages": [old, turn("tool_use"), new]}, clearing)
    assert edits["context_management"]["edits"][0]["keep"]["value"] == 3


def test_a_small_saving_is_not_worth_a_clearing():
    steps = [*views(2), *(step(f"ls {n}", "a.py") for n in range(12))]
    assert requests(steps)[-1].clearing is None
