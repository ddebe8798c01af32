"""Stage 3: what to change in the request."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from pact_proxy.core.policy import Policy, cache_lifetime
from pact_proxy.core.turns import UNCHANGED, Request, fingerprint, reply_fingerprint, turn_names
from pact_proxy.dialects.cache_markers import lasts_an_hour, markers_in, retention_in
from pact_proxy.gateway.request import Planned, Read
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.gateway.sharing import Member
from pact_proxy.latents import peer_note
from pact_proxy.models.profile import with_hour_cache
from pact_proxy.savings.holdout import HOLDOUT, arm_of
from pact_proxy.store.base import Change, StoreDown
from pact_proxy.store.marks import Marks, Pauses
from pact_proxy.store.runs import Place
from pact_proxy.store.schema import Published
from pact_proxy.store.tasks import task_fingerprint, unstaged

# A million tokens of code are about 100,000 lines, in 4 million characters.
MAX_LINES = 300_000
MAX_CHARACTERS = 20_000_000
MAX_TURNS = 5_000
MAX_ENTRIES = 20_000  # results, and parts of messages


def plan(runtime: Runtime, request: Read, between_turns: Callable[[], None]) -> Planned:
    place, profile = request.place, request.route.profile
    assert place
    has_arms = request.policy.holdout and request.policy.mode == "compact"
    arm = arm_of(place.root, request.policy.holdout) if has_arms else ""
    policy, skipped = _policy_in_force(request, arm)
    member, heard, unheard = _hear(runtime, request, place, policy)
    markers = markers_in(request.body) if profile.rules.marker_cache else []
    family, storage, compaction = _family_of(request), runtime.storage, None
    marks = storage.marks(place.conversation, family) if storage else None
    if policy.mode != "off":
        asked = _with_peers(request.reading.request, heard)
        if marks and family and policy.hand_over and policy.fold != "never":
            lifetime = cache_lifetime(policy, profile, markers or retention_in(request.body))
            asked = _with_pauses(runtime, asked, place, marks, request.began, lifetime)
        compaction = runtime.compactor.compact(
            asked,
            policy,
            with_hour_cache(profile) if lasts_an_hour(markers) else profile,
            request.caller.tenant,
            in_channel=bool(request.membership) and policy.mode == "compact",
            between_turns=between_turns,
        )
        if not any(heard):  # equal turns that the memo holds anyway, so ours can go now
            same = request.reading.request._replace(turns=compaction.turns)
            request = replace(request, reading=request.reading._replace(request=same))
    skipped += [*unheard, *(compaction.skipped if compaction else ())]
    forms = compaction.forms if compaction else []
    changed = next((at for at, form in enumerate(forms) if form != UNCHANGED), None)
    # Under any policy, as it may be switched. A call with one turn may be for a title or the like.
    if storage and marks and family:
        storage.writer.submit(_note_requests, (marks, request.began, changed is not None))
    return Planned(
        **vars(replace(request, skipped=(*request.skipped, *skipped))),
        compaction=compaction,
        compacts=policy.mode == "compact",
        arm=arm,
        member=member,
        heard=heard,
        markers=markers,
        marks=marks,
        has_stale_thinking=profile.rules.binds_thinking
        and _has_stale_thinking(runtime, request, place, family, changed),
    )


def untouched(request: Read, reason: str) -> Planned:
    """Earlier requests may have been compacted, so any thinking may be stale."""
    return Planned(**vars(replace(request, skipped=(*request.skipped, reason))))


def _policy_in_force(request: Read, arm: str) -> tuple[Policy, list[str]]:
    """The key's, less what cannot be done for this request, and why not."""
    policy, skipped = request.policy, []
    if policy.state_tokens and not request.route.sidecar:
        policy = policy.model_copy(update={"state_tokens": False})
        skipped.append("latents-not-taken")
    if arm == HOLDOUT:
        policy = policy.model_copy(update={"mode": "observe"})
        skipped.append("holdout")
    if policy.mode != "off" and _is_too_large(request.reading.request):
        policy = policy.model_copy(update={"mode": "off"})
        skipped.append("too-large")
    if request.membership and policy.mode != "compact":
        skipped.append("channel-off")
    if not request.dialect.holds_history(request.body):
        policy = policy.model_copy(update={"mode": "off"})
        skipped.append("history-at-provider")
    return policy, skipped


def _hear(
    runtime: Runtime, request: Read, place: Place, policy: Policy
) -> tuple[Member | None, list[list[Published]], list[str]]:
    """The agent in its channel, the records that arrive with each turn, and why none do."""
    turns = request.reading.request.turns
    nothing: list[list[Published]] = [[] for _ in turns]
    if not request.membership or policy.mode != "compact":
        return None, nothing, []
    if not runtime.storage or not request.stores_text:
        return None, nothing, ["text-not-stored" if runtime.storage else "no-store"]
    channel = runtime.storage.channel(request.caller.tenant, request.membership.channel)
    member = Member(channel, request.membership.agent, place, request.began)
    try:
        return member, member.hear(turns), []
    except StoreDown:
        return member, nothing, ["store-down"]


def _with_peers(request: Request, heard: list[list[Published]]) -> Request:
    if not any(heard):
        return request
    pairs = zip(request.turns, heard, strict=True)
    return request._replace(turns=[t._replace(peers=peer_note.note(h)) for t, h in pairs])


def _family_of(request: Read) -> str:
    """The same for all of a key's conversations that have one task and one first reply."""
    opening, *later = unstaged(request.reading.request.turns)
    if not later or not (reply := later[0].reply):
        return ""
    return fingerprint(request.caller.owner, task_fingerprint(opening), reply_fingerprint(reply))


def _with_pauses(
    runtime: Runtime, request: Request, place: Place, marks: Marks, now: float, lifetime: int
) -> Request:
    """Marks each turn before whose request the cache had lapsed. A mark is stored before it is
    acted on. While the store is down there are no new ones, and those that we know still hold."""
    with runtime.lock:
        known = runtime.pauses.get(place.conversation, Pauses())
    # By two replies, as one like "Done." may come again after the agent has compacted its history.
    names = ["", *map("+".join, pairwise(turn_names(request.turns)))]
    paused = known.turns
    with suppress(StoreDown):
        paused = marks.pauses(names[-1], now, lifetime, known)
    with runtime.lock:
        runtime.pauses[place.conversation] = Pauses(paused, now)
    if not paused:
        return request
    named = zip(request.turns, names, strict=True)
    return request._replace(turns=[t._replace(lapsed=True) if n in paused else t for t, n in named])


def _note_requests(requests: list[tuple[Marks, float, bool]]) -> list[Change]:
    return [put for marks, time, changed in requests for put in marks.request_at(time, changed)]


def _has_stale_thinking(
    runtime: Runtime, request: Read, place: Place, family: str, changed: int | None
) -> bool:
    """Whether the request holds thinking that may follow a change of ours, now or earlier.
    `changed` is the first turn that we change now."""
    replies = enumerate(turn.reply for turn in request.reading.request.turns)
    thought = [at for at, reply in replies if reply and reply.signed_reasoning is not None]
    is_stale = bool(thought) and (
        (changed is not None and changed < thought[-1]) or _was_changed(runtime, place, family)
    )
    if changed is not None:
        with runtime.lock:
            runtime.changed.update(dict.fromkeys(filter(None, (place.conversation, family)), True))
    return is_stale


def _was_changed(runtime: Runtime, place: Place, family: str) -> bool:
    """While the store is down, any conversation may have been."""
    ids = {each.conversation for each in (place, *place.earlier)}
    with runtime.lock:
        # A first request comes before the reply that names the branch.
        if any(map(runtime.changed.get, (place.root, family, *ids))):
            return True
    if not (storage := runtime.storage):
        return False
    requests = (sent for id in ids for sent in storage.conversations.requests(id).values())
    try:
        found = storage.marks(place.conversation, family).was_changed() or any(
            sent.tokens_before != sent.tokens_after for sent in requests
        )
    except StoreDown:
        return True
    if found:
        with runtime.lock:
            runtime.changed[place.conversation] = True
    return found


def _is_too_large(request: Request) -> bool:
    """For compaction, whose time and memory go by lines, and in a reply by sentences."""
    entries = sum(len(turn.entries) for turn in request.turns)
    if len(request.turns) > MAX_TURNS or entries > MAX_ENTRIES:
        return True
    replies = [turn.reply for turn in request.turns if turn.reply]
    texts = [entry.text for turn in request.turns for entry in turn.entries if not entry.width]
    texts += (call.arguments for reply in replies for call in reply.calls)
    prose = [text for reply in replies for text in (reply.text, reply.reasoning)]
    texts += prose
    characters = sum(map(len, texts))
    if characters > MAX_CHARACTERS:
        return True
    if characters + len(texts) <= MAX_LINES:  # so the usual request is not searched
        return False
    every, said = "".join(texts), "\n".join(prose)
    lines = (
        every.count("\n")
        + (every.count("\r") - every.count("\r\n") if "\r" in every else 0)
        + len(texts)
    )
    return lines + sum(said.count(f"{end} ") for end in ".!?") > MAX_LINES
