"""Says at which turn an output goes stale: from then on, the agent is unlikely to quote it."""

import re
from collections import defaultdict

from pact_proxy.core.policy import Policy
from pact_proxy.core.slots import Output

# Agents edit code, so they quote it. Prose, logs and diffs they only read.
_NOT_CODE = re.compile(r"^git |\.(?:md|rst|txt|log|csv|out|patch|diff)\b")
NOT_CODE_TURNS = 2
# The newest large view is the file that the agent is working in, so it lives longer.
LARGE_VIEW = 500  # tokens
WORKING_FILE_LIVES = 4


class Ages:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._due: defaultdict[int, list[Output]] = defaultdict(list)
        self._plan: Output | None = None
        self._working_file: Output | None = None
        self._held: list[Output] = []  # the working file, once it is past its usual life

    def track(self, output: Output, reread: bool, is_plan: bool) -> None:
        now, turns = output.slot.index, self._policy.keep_output_turns
        if is_plan:
            superseded, self._plan = self._plan, output
            self._due[now + 1] += [superseded] if superseded else []
            return
        if output.protected:
            return
        if output.action.views and _NOT_CODE.search(output.action.subject):
            turns = max(turns, NOT_CODE_TURNS)
        elif output.action.views:
            turns = self._policy.keep_code_turns
            if output.size > LARGE_VIEW and self._policy.fold != "early":
                self._working_file = output
        if reread and output.action.views:
            turns *= 2  # the last fold came too soon for this one
        self._due[now + turns].append(output)

    def stale_at(self, now: int) -> list[Output]:
        due = self._held + self._due.pop(now, [])
        oldest = now - WORKING_FILE_LIVES * self._policy.keep_code_turns
        self._held = [o for o in due if o is self._working_file and o.slot.index > oldest]
        return [output for output in due if output not in self._held]

    def waiting(self) -> list[Output]:
        return self._held + [output for outputs in self._due.values() for output in outputs]
