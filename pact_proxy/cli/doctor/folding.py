"""Checks that the provider takes a folded request, and clears results without losing thinking."""

from pact_proxy.cli.doctor.calls import Answer, Caller
from pact_proxy.cli.doctor.findings import Finding, count
from pact_proxy.cli.doctor.refusals import Refused
from pact_proxy.cli.doctor.sample import PUZZLE, QUESTION, followed_up
from pact_proxy.cli.doctor.secrets import Secrets
from pact_proxy.core.policy import Policy
from pact_proxy.dialects.base import Json
from pact_proxy.dialects.context_edits import cleared_in

THINKING_ROOM = 2048  # tokens

_TURN_OFF = "Set provider_clearing: false in the policy."


def check_fold(caller: Caller, run: list[Json], policy: Policy, secrets: Secrets) -> Finding:
    """The provider has accepted `run` as it is."""
    if policy.fold == "never":
        return Finding("skip", "fold", f"Policy {policy.name} never folds.")
    try:
        answer = caller.ask_overflowing(run, clears=False)
    except Refused as refusal:
        if refusal.cause != "request":
            raise
        text = f"A folded request is refused, though the whole was taken: {refusal.words(secrets)}."
        advice = "Use --policy append-only. If the name hides the model, set model_info.base_model."
        return Finding("FAIL", "fold", text, advice)
    if answer.saved <= 0:
        text = "The proxy did not fold a request that it should have."
        reason = f"Look up its reason, {answer.skipped}, in docs/api.md."
        return Finding("FAIL", "fold", text, reason if answer.skipped else "Report it as a bug.")
    text = f"A folded request is accepted, with {answer.saved:,} of {answer.size:,} tokens saved."
    return Finding("ok", "fold", text)


def check_thinking(caller: Caller, size: int, policy: Policy, secrets: Secrets) -> Finding:
    if reason := _why_no_clearing(caller, policy):
        return Finding("skip", "thinking", reason)
    # The proxy would have stale thinking dropped. Here it must be an error, so that it shows.
    thinking: Json = {"type": "adaptive", "display": "summarized"}
    if caller.deployment.provider != "azure_ai":  # which refuses the field
        thinking["block_binding"] = {"prefix_mismatch_behavior": "error"}
    fields: Json = {"thinking": thinking, "max_tokens": THINKING_ROOM}
    run, first = caller.sample.run(size, PUZZLE), None
    try:
        first = caller.ask(run, **fields)
        return _after_clearing(caller, run, first, fields)
    except Refused as refusal:
        if refusal.cause != "request":
            raise
        said = refusal.words(secrets)
        if not first:
            advice = "Check that no gateway drops the anthropic-beta header."
            return Finding(
                "FAIL", "thinking", f"A request for thinking is refused: {said}.", advice
            )
        is_stale = "thinking" in said or "signature" in said
        text = "Clearing invalidates thinking" if is_stale else "The provider refuses clearing"
        return Finding("FAIL", "thinking", f"{text}: {said}.", _TURN_OFF)


def _why_no_clearing(caller: Caller, policy: Policy) -> str:
    if not caller.profile.rules.binds_thinking:
        return "This model does not bind thinking to its prefix, so it needs no clearing."
    if not caller.profile.clears or not caller.sample.has_tools:
        return "The proxy cannot ask for clearing on this route."
    if not policy.provider_clearing or policy.fold == "never":
        return f"Policy {policy.name} asks for no clearing."
    return ""


def _after_clearing(caller: Caller, run: list[Json], first: Answer, fields: Json) -> Finding:
    thoughts = first.message.get("thinking_blocks")
    kept, bare = _continued(run, first, thoughts), _continued(run, first, None)
    answer = caller.ask_overflowing(kept, True, **fields)
    cleared = cleared_in(answer.extras).results
    if not cleared and answer.usage.input_tokens >= first.usage.input_tokens:
        text = "The provider ignores clearing, so nothing is saved and a long run would overflow."
        return Finding("FAIL", "thinking", text, _TURN_OFF)
    if not thoughts:
        text = "Clearing works, but the model sent no thinking that could survive it."
        return Finding("note", "thinking", text, "Run the doctor again.")
    changes = answer.extras.get("input_transformations") or ()
    is_dropped = any(change.get("type") == "thinking_dropped" for change in changes)
    if is_dropped or _is_dropped_silently(caller, answer, kept, bare, fields):
        return Finding("FAIL", "thinking", "The provider drops thinking when it clears.", _TURN_OFF)
    if not cleared:
        text = "Thinking survives clearing, but with no report of it the ledger books no saving."
        return Finding("note", "thinking", text, "Check that no gateway drops context_management.")
    text = f"The provider cleared {count(cleared, 'result')}, and thinking survived."
    return Finding("ok", "thinking", text)


def _is_dropped_silently(
    caller: Caller, answer: Answer, kept: list[Json], bare: list[Json], fields: Json
) -> bool:
    """Whether thinking adds tokens to a whole request, but none to a cleared one."""
    without = caller.ask_overflowing(bare, True, **fields)
    if without.usage.input_tokens != answer.usage.input_tokens:
        return False
    whole, whole_without = (caller.ask(each, **fields).usage.input_tokens for each in (kept, bare))
    return whole > whole_without


def _continued(run: list[Json], answer: Answer, thoughts: list[Json] | None) -> list[Json]:
    calls = answer.message.get("tool_calls")
    reply = {"role": "assistant", "content": answer.message.get("content") or "OK"}
    reply |= {"thinking_blocks": thoughts} if thoughts else {}
    if not calls:
        return [*run, reply, {"role": "user", "content": QUESTION}]
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "Not run."} for call in calls
    ]
    return followed_up([*run, reply | {"tool_calls": calls}, *results])
