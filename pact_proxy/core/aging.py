"""Says at which turn an output goes stale: the agent is then unlikely to quote from it."""

from collections import defaultdict

from pact_proxy.core.policy import Policy
from pact_proxy.core.slots import Output

LARGE_VIEW = 500  # tokens
HOLD = 4  # times its usual life, for the newest large view
EDIT_TURNS = 1
HELD = 1


class Ages:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._due: defaultdict[int, list[Output]] = defaultdict(list)
        self._plan: Output | None = None
        self._views: list[Output] = []
        self._held: list[Output] = []

    def track(self, output: Output, reread: bool, is_plan: bool) -> None:
        now = output.slot.index
        if is_plan:
            superseded, self._plan = self._plan, output
            if superseded:
                self._due[now + 1].append(superseded)
        elif not output.protected:
            turns = self._policy.keep_output_turns
            if output.action.edits:
                turns = EDIT_TURNS
            if output.action.views:
                # After a re-read, the last fold has proved to come too soon for this file.
                turns = self._policy.keep_code_turns * (2 if reread else 1)
                if output.size > LARGE_VIEW and self._policy.fold != "early":
                    self._views = [*self._views, output][-HELD:] if HELD else []
            self._due[now + turns].append(output)

    def stale_at(self, now: int) -> list[Output]:
        due = self._held + self._due.pop(now, [])
        limit = HOLD * self._policy.keep_code_turns
        self._held = [o for o in due if o in self._views and now - o.slot.index < limit]
        return [o for o in due if o not in self._held]

    def waiting(self) -> list[Output]:
        return self._held + [output for outputs in self._due.values() for output in outputs]
