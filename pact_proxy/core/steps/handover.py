"""Replaces finished work with a log, at the moments when that costs least: when a person writes
again, so that the model's train of thought has ended, and above all once the cache has lapsed.

The newest turns stay whole. Before them, calls stay and large results go. Older turns leave.
People's words, the replies to them and all that instructs stay where they are. Each log stands in
the result of a call that stays, so no message is added, and it is in neither the person's voice
nor the model's.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf
from typing import NamedTuple

from pact_proxy.core.draft import Setting, Step, View
from pact_proxy.core.edits import Cause, Edit, HandOver
from pact_proxy.core.excerpts import log
from pact_proxy.core.facts import Facts
from pact_proxy.core.policy import Policy
from pact_proxy.core.sent import Output, SentTurn
from pact_proxy.core.steps import pricing
from pact_proxy.core.turns import Entry
from pact_proxy.models import tokens
from pact_proxy.models.profile import room_in

SMALL = 100  # tokens of a result that stays with its call
SMALL_CALL = 400  # tokens of a turn's calls, for it to hold a log
ANSWER = 200  # characters, from which the words beside a call may answer a person
IN_HAND = 20  # turns for which a result stays that the agent had to ask for again
SKILL_LASTS = 2  # messages from a person, after which a skill is taken to be finished
SHORT_SKILL = 2000  # characters; such a one costs less to keep than to load again
MIN_GROWTH = 0.03  # of the history between two tries, so that the time stays linear
NEARLY_FULL = 0.75  # of the window
RATE = 3.5  # characters for a token, in estimates

_SKILL = re.compile(r"\bskills?/|\bSKILL\.md", re.IGNORECASE)


class Terms(NamedTuple):
    """Sizes are in our tokens."""

    tail: int  # of the newest turns, which stay whole
    calls: int  # of the turns before those, once their large results have gone
    calls_after_pause: int  # fewer, as people tend to come back with something new
    after_pause: int  # the least that a hand-over must remove, once the cache has lapsed
    between_tasks: int  # the same while the cache is warm
    mid_task: int  # the same while the agent is at work
    patience: float  # requests in which it must pay for the cache, for each turn so far


CAREFUL = Terms(
    tail=4000,
    calls=18_000,
    calls_after_pause=12_000,
    after_pause=8000,
    between_tasks=45_000,
    mid_task=80_000,
    patience=0.115,
)
BOLD = Terms(
    tail=2000,
    calls=4000,
    calls_after_pause=1500,
    after_pause=4000,
    between_tasks=45_000,
    mid_task=60_000,
    patience=0.2,
)


def terms_of(policy: Policy) -> Terms:
    return BOLD if policy.fold == "early" else CAREFUL


class Plan(NamedTuple):
    edit: HandOver
    end: int  # the first turn that a later hand-over may still take
    logs: log.Logs


class HandingOver(Step):
    def __init__(self, setting: Setting, draft: View) -> None:
        super().__init__(setting, draft)
        policy = setting.policy
        # An old output may hold the state that a specialist reads.
        self._is_on = policy.hand_over and policy.fold != "never" and not policy.state_tokens
        self._terms, self._rules = terms_of(policy), setting.profile.rules
        self._nearly_full = NEARLY_FULL * (room_in(setting.profile, setting.max_tokens) or inf)
        self._start = 1  # the turns before it are handed over, and their logs never change
        self._logs: log.Logs | None = None
        self._tried = 0, 0  # the draft's size at the last try, and what that would have removed
        self._last_said: dict[str, int] = {}  # the newest turn with each of the harness's notes
        self._asked: list[int] = []  # the turns in which a person set a task
        self._last_plan = self._last_edit = self._last_task = 0
        self._items: dict[SentTurn, list[log.Item]] = {}
        self._stubs: dict[Output, str] = {}

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if not self._is_on:
            return
        self._take_in(newest)
        if not (why := self._occasion(newest)):
            return
        terms, total = self._terms, self.draft.total
        # The cache is lost anyway: it has lapsed, or the next task would overflow the window.
        is_free = newest.facts.turn.lapsed or (why == "size" and total > self._nearly_full)
        floor = terms.mid_task if why == "long-run" else terms.between_tasks
        if is_free:  # in mid-task, more of what leaves is still in use
            floor = floor // 3 if why == "long-run" else terms.after_pause
        size_then, saving_then = self._tried
        is_sure = is_free and saving_then >= floor
        if not is_sure and total - size_then < max(floor - saving_then, MIN_GROWTH * total):
            return
        plan = self._plan(why)
        saving = _saving(plan.edit)
        self._tried = total, saving
        if saving >= floor and (is_free or self._pays(saving)):
            yield plan.edit
            self._start, self._logs, self._tried = plan.end, plan.logs, (self.draft.total, 0)
            self._items, self._stubs = {}, {}

    def _take_in(self, newest: SentTurn) -> None:
        facts, now = newest.facts, newest.index
        if not now:
            self._tried = self.draft.total, 0
        self._last_said |= {e.text: now for e in facts.turn.entries if _is_note(e, facts)}
        if any(result.kind == "plan" for result in facts.results):
            self._last_plan = now
        if any(action.does.effect == "edits" or action.does.writes for action in facts.actions):
            self._last_edit = now
        if facts.parts and not facts.actions and _is_written_to(newest):
            self._last_task = now
            if not facts.person.startswith("<"):  # as a harness's news of a job or a subagent does
                self._asked.append(now)

    def _occasion(self, newest: SentTurn) -> Cause | None:
        facts = newest.facts
        if not (facts.style.acts and facts.parts):
            return None
        if newest.index == self._last_task:
            return "pause" if facts.turn.lapsed else "size"
        # Inside a tool loop, bound thinking could be neither kept nor left out.
        return None if self._rules.binds_thinking else "long-run"

    def _pays(self, saving: int) -> bool:
        kept = sum(self.draft.sizes[1:-1]) - saving
        requests = self._terms.patience * len(self.draft.turns)
        return pricing.hand_over_pays(saving, kept, self.setting.profile, requests)

    def _plan(self, why: Cause) -> Plan:
        turns, tail = self.draft.turns, self._tail_start()
        end = self._calls_start(tail, why)
        told, logs, gone = log.Logs(self._logs), {}, set[SentTurn]()
        for host, around in self._by_host(turns[self._start : end]).items():
            before = [*(turn for turn in around if turn.index < host.index), host]
            after = [host, *(turn for turn in around if turn.index > host.index)]
            logs[host] = told.add(self._told(before, host), self._told(after, host))
            gone.update(around)
        staying = [t for t in turns[self._start :] if t not in gone and not t.collapsed]
        before_tail = [turn for turn in staying if turn.index < tail]
        stubs = {o: s for turn in before_tail for o, s in self._stubs_in(turn).items()}
        # A skill that was in use at an earlier hand-over may be finished by now.
        earlier = [turn for turn in turns[1 : self._start] if not turn.collapsed]
        for turn in earlier:
            if any(output.result.instructs and not output.folded for output in turn.outputs):
                stubs |= {o: s for o, s in self._stubs_in(turn).items() if o.result.instructs}
        edit = HandOver(
            why,
            [turn for turn in turns[self._start : end] if turn in gone and not turn.collapsed],
            logs,
            stubs,
            [
                (turn, at, log.finished_skill(path))
                for turn in (*earlier, *before_tail)
                for at, path in turn.facts.skills
                if at not in turn.replaced and self._is_past(turn.index)
                if len(turn.facts.turn.entries[at].text) > SHORT_SKILL
            ],
            [turn for turn in staying if self._loses_thinking(turn, tail)],
        )
        return Plan(edit, end, told)

    def _tail_start(self) -> int:
        turns, policy = self.draft.turns, self.policy
        at, room = len(turns) - 1, self._terms.tail
        while at > self._start and (room := room - _written_out(turns[at - 1])) > 0:
            at -= 1
        asked = max(policy.keep_code_turns or 0, policy.keep_output_turns or 0)
        return max(min(at, len(turns) - asked), self._start)

    def _calls_start(self, tail: int, why: Cause) -> int:
        """What the agent itself wrote and ran lately is what it most often needs again."""
        turns, terms = self.draft.turns, self._terms
        in_hand = (t for t in turns[self._start : tail] if any(map(self._is_in_hand, t.outputs)))
        first_in_hand = next((turn.index for turn in in_hand), tail)
        at, room = tail, float(terms.calls_after_pause if why == "pause" else terms.calls)
        while at > self._start and (room > 0 or at > first_in_hand):
            at -= 1
            if self._may_leave(turns[at]):
                stubs = self._stubs_in(turns[at]).items()
                room -= _unthinking(turns[at]) - sum(o.size - len(s) / RATE for o, s in stubs)
        while turns[at].collapsed:  # the note on it stands in an earlier turn, which may leave
            at += 1
        return at

    def _by_host(self, turns: Sequence[SentTurn]) -> dict[SentTurn, list[SentTurn]]:
        """The turns that leave, by the turn that will hold their log. That is the one before them
        if it can be, or else one of their own, which then stays. Where only a large call could,
        they wait for the next log, unless they hold a report that the replies between rest on."""
        found: dict[SentTurn, list[SentTurn]] = {}
        previous, waiting = None, list[SentTurn]()
        for may_leave, group in groupby(turns, self._may_leave):
            run = list(group)
            if not may_leave:
                previous = run[-1]
                continue
            host = previous if previous and _can_hold_log(previous) else _host_among(run)
            if host and (host is previous or host.calls_size <= SMALL_CALL or _has_report(run)):
                found[host], waiting = [turn for turn in waiting + run if turn is not host], []
            elif not _has_report(run):
                waiting += run
        if host := _host_among(waiting[::-1]):
            found[host] = [turn for turn in waiting if turn is not host]
        return {host: around for host, around in found.items() if around}

    def _told(self, turns: Sequence[SentTurn], host: SentTurn) -> list[log.Item]:
        """What a log says of these turns, which begin or end with its host."""
        items: list[log.Item] = []
        for at, turn in enumerate(turns):
            between = self.draft.turns[turns[at - 1].index + 1 : turn.index] if at else ()
            if shown := [other for other in between if not other.collapsed]:
                items.append(log.gap(shown))
            if turn is not host:
                items += self._items_for(turn)
        return items

    def _may_leave(self, turn: SentTurn) -> bool:
        facts, turns = turn.facts, self.draft.turns
        if turn.collapsed:
            return True
        if not facts.actions or turn.record is None or turn.notes or turn.index == self._last_plan:
            return False
        # Claude and Gemini check the reasoning that opens the current tool loop.
        is_checked = turn.index > self._last_task and turn.has_thinking
        if (is_checked or len(turn.text) > ANSWER) and _is_written_to(turns[turn.index - 1]):
            return False
        for output in turn.outputs:
            is_report = output.result.speaker == output.result.action.does.speaker == "subagent"
            if not facts.counters.issuperset(output.result.notes) or self._is_pinned(output):
                return False
            if self._instructs(output) and not is_report:  # which moves into the log, whole
                return False
        answers = {output.result.position for output in turn.outputs}
        return all(
            at in answers
            or entry.text in facts.counters
            or (_is_note(entry, facts) and self._last_said[entry.text] > turn.index)
            for at, entry in enumerate(facts.turn.entries)
        )

    def _is_pinned(self, output: Output) -> bool:
        action = output.result.action
        return output.protected and self.policy.protects(action.tool, action.does.words)

    def _instructs(self, output: Output) -> bool:
        """Whether it holds someone's words, rules that still apply, or what a person pointed to."""
        result, does = output.result, output.result.action.does
        if result.speaker != "tool":
            return True
        if not result.instructs or does.effect == "edits" or result.kind in ("search", "listing"):
            return False
        return not (any(map(_SKILL.search, does.words)) and self._is_past(output.turn))

    def _is_past(self, turn: int) -> bool:
        return len(self._asked) - bisect_right(self._asked, turn) >= SKILL_LASTS

    def _is_in_hand(self, output: Output) -> bool:
        """What the agent asked for again stays until it has moved on, or it could go in circles."""
        since = min(self._last_edit, len(self.draft.turns) - IN_HAND)
        return output.is_reread and output.turn > since and not output.folded

    def _stubs_in(self, turn: SentTurn) -> dict[Output, str]:
        found = {}
        for output in () if turn.collapsed else turn.outputs:
            result = output.result
            size = output.size
            if not output.folded:  # a pointer whose text leaves would be written out
                size = output.full_size + (len(result.same_as.text) // 4 if result.same_as else 0)
            if size <= SMALL or (result.kind == "plan" and turn.index == self._last_plan):
                continue
            if self._instructs(output) or self._is_pinned(output) or self._is_in_hand(output):
                continue
            if output not in self._stubs:
                self._stubs[output] = log.removed(result, self.draft.can_recall)
            if self._stubs[output] != output.text and len(self._stubs[output]) / RATE < size / 1.5:
                found[output] = self._stubs[output]
        return found

    def _items_for(self, turn: SentTurn) -> list[log.Item]:
        if turn not in self._items:
            self._items[turn] = log.items_for(turn, self.draft.can_recall)
        return self._items[turn]

    def _loses_thinking(self, turn: SentTurn, tail: int) -> bool:
        """Only that of finished tasks. Where it is bound to the prefix, all of that must go."""
        if not turn.has_thinking or turn.index > self._last_task:
            return False
        if self._rules.binds_thinking:
            return True
        reply = turn.facts.turn.reply  # a block that we do not know may be tied to it
        is_needed = self._rules.needs_reasoning or self.policy.keep_reasoning
        is_needed |= bool(reply and reply.sealed)
        return turn.index < tail and turn.thinking_size > 0 and not is_needed


def _saving(edit: HandOver) -> int:
    removed = sum(turn.size for turn in edit.turns) + sum(output.size for output in edit.stubs)
    removed += sum(turn.thinking_size for turn in edit.thinking)
    removed += sum(tokens.count(t.facts.turn.entries[at].text) for t, at, _ in edit.skills)
    return removed - int(sum(map(len, [*edit.stubs.values(), *edit.logs.values()])) / RATE)


def _is_note(entry: Entry, facts: Facts) -> bool:
    """The harness's own. One that it says again later need not stay here."""
    return entry.kind == "system" or (entry.kind == "user" and entry.text.strip() in facts.notes)


def _is_written_to(turn: SentTurn) -> bool:
    answers = {output.result.position for output in turn.outputs}
    return any(
        entry.kind == "user" and at not in answers and entry.text not in turn.facts.counters
        for at, entry in enumerate(turn.facts.turn.entries)
    )


def _can_hold_log(turn: SentTurn) -> bool:
    """In plain output, which the provider will not clear, and with nobody's words after it."""
    if turn.collapsed or turn.note_position is None or turn.facts.turn.clearable:
        return False
    is_last = turn.note_position == turn.outputs[-1].result.position  # or it would seem earlier
    return is_last and not (turn.facts.person or _is_written_to(turn))


def _host_among(turns: Sequence[SentTurn]) -> SentTurn | None:
    hosts = filter(_can_hold_log, turns)
    return min(hosts, key=lambda turn: max(turn.calls_size, SMALL_CALL), default=None)


def _has_report(turns: Sequence[SentTurn]) -> bool:
    return any(result.speaker == "subagent" for turn in turns for result in turn.facts.results)


def _written_out(turn: SentTurn) -> int:
    """Its size once the text that it points to has left."""
    return _unthinking(turn) + sum(o.full_size - o.size for o in turn.outputs if o.points_to)


def _unthinking(turn: SentTurn) -> int:
    return turn.size - (turn.thinking_size if turn.has_thinking and not turn.collapsed else 0)
