"""Leaves long runs of routine lines out of new output. No cache holds it yet, so that is free."""

from collections.abc import Iterator

from pact_proxy.core.draft import Step
from pact_proxy.core.edits import Edit, Trim
from pact_proxy.core.excerpts.routine import without_routine
from pact_proxy.core.sent import SentTurn
from pact_proxy.core.steps.working_set import pace_of

_NEVER = ("source", "prose", "diff", "plan", "image", "json")


class Trimming(Step):
    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if not self.policy.shortens_new_output:
            return
        for output in newest.outputs:
            if output.result.kind in _NEVER or output.result.action.does.effect == "edits":
                continue
            # An agent that asks again may want just what was left out.
            if output.earlier or output.protected or output.result.notes:
                continue
            if lines := without_routine(
                output.result, self.draft.topics, pace_of(self.policy).huge_listing
            ):
                yield Trim(output, lines)
