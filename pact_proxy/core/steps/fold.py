"""Folds old output and collapses old turns, in one batch, since each breaks the cache."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pact_proxy.core.draft import Setting, Step, View
from pact_proxy.core.edits import Edit, Fold, Shorten
from pact_proxy.core.excerpts import excerpt, log
from pact_proxy.core.sent import LOG, Output, SentTurn
from pact_proxy.core.steps import pricing
from pact_proxy.core.steps.collapse import Collapsing
from pact_proxy.core.steps.working_set import WorkingSet, pace_of
from pact_proxy.models import tokens
from pact_proxy.models.profile import room_in

MIN_SAVING = 40  # tokens that an excerpt must save
MIN_TURNS_APART = 4
RECENT = 64  # turns that are weighed with every request
LOG_LINE = 40  # tokens that a collapsed turn is expected to take in the log
IN_HAND = 8  # turns whose output no price tier is worth
REFILL = 0.7  # share of the window that an overflow fold leaves in use, so the next is far off
LEAD = 3  # turns before a view in which the agent may have said what it was looking for


class Folding(Step):
    def __init__(self, setting: Setting, draft: View) -> None:
        super().__init__(setting, draft)
        policy, profile = setting.policy, setting.profile
        self._room = room_in(profile, setting.max_tokens)
        # Any change to the prefix costs such a model all its thinking since.
        self._for_price = policy.fold == "early" or not profile.rules.binds_thinking
        self._for_price &= not policy.state_tokens  # an old output may hold the current state
        self._pace = pace_of(policy)
        self._working_set = WorkingSet(policy, draft)
        self._excerpts = _Excerpts(draft, self._working_set)
        self._collapsing = Collapsing(policy, draft, self._room, self._excerpts.text)
        self._last_fold = -MIN_TURNS_APART
        self._history = 0  # tokens since the opening, as they came

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if self.policy.fold == "never":
            return
        self._working_set.add(newest)
        self._collapsing.add(newest)
        self._history += newest.original_size if newest.index else 0
        if self._for_price:
            if pricing.folds_may_pay(self._history, self.setting.profile):
                yield from self._fold_for_price(newest.index)
            yield from self._fold_under_tier(newest.index)
        if self._room and self.draft.total > self._room:
            yield from self._fold_to_fit(newest.index, self._room)

    def _fold_for_price(self, now: int) -> Iterator[Edit]:
        # A long run's older turns are weighed less often, so that its time stays linear.
        since = max(now - RECENT, 0) if now % (1 + now // RECENT) else 0
        stale = self._working_set.stale(now, since)
        due, is_spare = set(stale), self._working_set.is_spare
        old, superseded = self._collapsing.for_price(
            now, since, lambda output: output.folded or output in due or is_spare(output)
        )
        savings: Counter[int] = Counter()
        for output in stale:
            if (saving := self._saving(output)) >= MIN_SAVING:
                savings[output.turn] += saving
        for turn in old:  # the log stands in the opening, so that breaks the cache from there
            savings[0] += max(turn.size - savings[turn.index] - LOG_LINE, 0)
        for turn in superseded:
            del savings[turn.index]  # its output goes with it
        for turn, host in superseded.items():
            savings[host] += self._collapsing.saving(turn)
        profile, horizon = self.setting.profile, self._pace.horizon
        start = pricing.best_start(savings, self.draft, profile, horizon) if savings else None
        if start is None:
            return
        saving = sum(size for turn, size in savings.items() if turn >= start)
        if now - self._last_fold < MIN_TURNS_APART and saving < self._pace.large_saving:
            return
        self._last_fold = now
        if start == 0 and old:
            yield self._collapsing.collapse(old)
        for turn, host in superseded.items():
            if host >= start and not turn.collapsed:
                yield self._collapsing.supersede(turn)
        yield self._fold(output for output in stale if output.turn >= start)

    def _fold_under_tier(self, now: int) -> Iterator[Edit]:
        draft, profile, working_set = self.draft, self.setting.profile, self._working_set
        if not (limit := pricing.tier_limit(draft, profile)):
            return
        older = (o for o in working_set.by_worth(now) if o.turn < now - IN_HAND)
        spare = [o for o in older if o not in working_set.asked_again]
        spare = list(dict.fromkeys([*working_set.stale(now), *spare]))
        most = sum(saving for saving in map(self._saving, spare) if saving >= MIN_SAVING)
        size = pricing.size_under_tier(limit, draft.total - most)
        if pricing.tier_pays(draft, profile, limit, size):
            for output in spare:
                if draft.total > size:
                    yield self._fold([output])

    def _fold_to_fit(self, now: int, room: int) -> Iterator[Edit]:
        """First what is least missed, until well under the limit. The rest only if it must go."""
        target, needed = int(room * REFILL), self._working_set.asked_again
        yield self._fold(self._working_set.stale(now))
        for limit, spared in ((target, needed), (room, None)):
            for output in self._working_set.by_worth(now):
                if self.draft.total > limit and not (spared and output in spared):
                    yield self._fold([output])
            while self.draft.total > limit and (
                turns := self._collapsing.to_fit(now, limit, spared)
            ):
                yield self._collapsing.collapse(turns)
        for turn in self.draft.turns[1:]:
            if self.draft.total > room and LOG in turn.notes and turn.notes[LOG][1] != log.GIVEN_UP:
                yield Shorten(turn, LOG, log.GIVEN_UP)

    def _fold(self, outputs: Iterable[Output]) -> Fold:
        unfolded = [output for output in outputs if not output.folded]
        for output in unfolded:
            self._excerpts.renew(output)
        folding = {output for output in unfolded if self._saving(output) >= MIN_SAVING}
        # A pointer to text that leaves would grow back, so it is folded along with it.
        leaning = {other for output in folding for other in self.draft.leaning_on(output)}
        folding |= {o for o in unfolded if o in leaning and self._excerpts.size(o) < o.full_size}
        return Fold(
            {output: self._excerpts.text(output) for output in unfolded if output in folding}
        )

    def _saving(self, output: Output) -> int:
        return output.size - self._excerpts.size(output)


class _Excerpts:
    """Each output's excerpt, made once: pricing asks for it with every request."""

    def __init__(self, draft: View, working_set: WorkingSet) -> None:
        self._draft, self._superseded = draft, working_set.superseded
        self._made: dict[tuple[Output, bool], tuple[str, int]] = {}

    def text(self, output: Output) -> str:
        return self._make(output)[0]

    def size(self, output: Output) -> int:
        return self._make(output)[1]

    def renew(self, output: Output) -> None:
        """The agent may have turned to a part of a view since its excerpt was made."""
        if output.result.kind in ("source", "listing"):
            self._made.pop((output, False), None)

    def _make(self, output: Output) -> tuple[str, int]:
        key = output, output in self._superseded
        if key not in self._made:
            topics, can_recall = self._draft.topics, self._draft.can_recall
            text = excerpt(output.result, topics, output.turn - LEAD, can_recall, key[1])
            self._made[key] = text, tokens.count(text)
        return self._made[key]
