"""Chooses when old output is folded and old turns are collapsed."""

from collections import defaultdict, deque

from pact_proxy.core.collapse import Log
from pact_proxy.core.history import History
from pact_proxy.core.policy import Policy
from pact_proxy.core.pricing import RENT_SHARE, Rent
from pact_proxy.core.profile import Profile
from pact_proxy.core.slots import Output, Slot

MIN_SAVING = 40  # tokens that a digest must save
DIGEST_BASE, DIGEST_SHARE = 35, 0.1  # a digest's expected size, before it is written
REFILL = 0.7  # share of the window that an overflow fold leaves in use, so the next is far off


class Folder:
    def __init__(self, history: History, policy: Policy, profile: Profile, room: int | None):
        self._history, self._policy, self._room = history, policy, room
        # Any change to the prefix costs such a model all its thinking since.
        self._for_price = policy.fold == "early" or not profile.rules.binds_thinking
        self._fold_rent = Rent(history, profile, RENT_SHARE[policy.fold])
        self._collapse_rent = Rent(history, profile, RENT_SHARE[policy.fold])
        self._log = Log(history, room)
        self._due: defaultdict[int, list[Output]] = defaultdict(list)
        self._stale: list[Output] = []
        self._stale_tokens = 0
        self._first_stale = 0
        self._uncollapsed: deque[Slot] = deque()
        self._plans: dict[bool, Slot] = {}  # the newest in prose, and the newest by tool
        self._plan_output: Output | None = None

    def track(self, output: Output, reread: bool, is_plan: bool) -> None:
        now = output.slot.index
        if is_plan:
            self.note_plan(output.slot, by_tool=True)
            superseded, self._plan_output = self._plan_output, output
            if superseded:
                self._due[now + 1].append(superseded)
        elif not output.protected:
            shows_code = output.action.views or output.action.edits
            turns = self._policy.keep_code_turns if shows_code else self._policy.keep_output_turns
            if reread and output.action.views:
                turns *= 2  # the last fold came too soon for this one
            self._due[now + turns].append(output)

    def note_plan(self, slot: Slot, by_tool: bool) -> None:
        self._plans[by_tool] = slot

    def step(self, newest: Slot) -> bool:
        """Run for each request, after its newest turn is in. True if sent text has changed."""
        if newest.index:
            self._uncollapsed.append(newest)
        self._age(self._due.pop(newest.index, []))
        changed = self._for_price and self._fold_for_price(newest.index)
        if self._room and self._history.total > self._room:
            changed = self._fold_to_fit(newest.index, int(self._room * REFILL)) or changed
        return changed

    def _fold_for_price(self, now: int) -> bool:
        if age := self._policy.collapse_after_turns:
            old = (s for s in self._uncollapsed if s.index <= now - age and self._may_collapse(s))
            if self._collapse_rent.pays_to_drop(sum(self._history.sizes[s.index] for s in old), 0):
                return self._collapse(now - age, down_to=0) | self._fold_stale()
        pays = self._fold_rent.pays_to_drop(self._stale_tokens, self._first_stale)
        return pays and self._fold_stale()

    def _fold_to_fit(self, now: int, target: int) -> bool:
        changed = self._fold_stale()
        waiting = [output for outputs in self._due.values() for output in outputs]
        for output in sorted(waiting, key=_order):
            if self._history.total > target and output.slot.index < now and not output.folded:
                self._age([output])
                changed |= self._fold_stale()
        while self._history.total > target and self._collapse(now - 1, target):
            changed = True
        return changed

    def _age(self, outputs: list[Output]) -> None:
        for output in outputs:
            saving = output.size - int(DIGEST_BASE + DIGEST_SHARE * output.size)
            if not output.folded and (saving >= MIN_SAVING or output.points_to):
                first = self._first_stale if self._stale else output.slot.index
                self._first_stale = min(first, output.slot.index)
                self._stale.append(output)
                self._stale_tokens += max(saving, 0)

    def _fold_stale(self) -> bool:
        stale = sorted((output for output in self._stale if not output.folded), key=_order)
        for output in stale:
            self._history.fold(output, MIN_SAVING)
        self._history.mend()
        self._stale, self._stale_tokens = [], 0
        self._fold_rent.reset()
        return any(output.folded for output in stale)

    def _may_collapse(self, slot: Slot) -> bool:
        return not slot.pinned and slot not in self._plans.values()

    def _collapse(self, up_to_turn: int, down_to: int) -> bool:
        opening = self._history.slots[0]
        if not any(entry.kind == "user" for entry in opening.turn.entries):
            return False  # the log would have nowhere to stand
        passed: list[Slot] = []
        queue = self._uncollapsed
        while queue and queue[0].index <= up_to_turn and self._history.total > down_to:
            passed.append(queue.popleft())
            if self._may_collapse(passed[-1]):
                self._history.collapse(passed[-1])
        queue.extendleft(reversed([s for s in passed if not s.pinned and not s.collapsed]))
        self._collapse_rent.reset()
        if not any(slot.collapsed for slot in passed):
            return False
        for slot in passed:
            if slot.collapsed:
                self._log.add(slot)
            else:  # pointers count turns back, and the turns in between are going
                self._history.stop_pointing_at(slot)
        self._history.mend()
        opening.add_note("log", self._log.text())
        self._history.refresh(opening)
        return True


def _order(output: Output) -> tuple[int, int]:
    return output.slot.index, output.position
