"""Decides which outputs arrive whole, so that a shortened one never sends an agent in circles."""

from pact_proxy.core.slots import Output


class LoopGuard:
    def __init__(self, folded_calls: set[str]) -> None:
        self._folded_calls = folded_calls
        self._answered_by_pointer: set[str] = set()
        self._edit_failed = False
        self._seen: set[str] = set()
        self.repeats = self.failures = 0

    def is_reread(self, output: Output) -> bool:
        return output.action.signature in self._folded_calls

    def must_arrive_whole(self, output: Output) -> bool:
        failed_edit = output.action.edits and output.outcome.failed
        repeated = output.action.signature in self._answered_by_pointer
        return self._edit_failed or failed_edit or repeated or self.is_reread(output)

    def saw(self, output: Output) -> None:
        self.repeats += output.action.signature in self._seen
        self.failures += output.outcome.failed
        self._seen.add(output.action.signature)
        if output.points_to:
            self._answered_by_pointer.add(output.action.signature)
        else:
            self._answered_by_pointer.discard(output.action.signature)
        if output.action.edits:
            self._edit_failed = output.outcome.failed
        elif output.action.views:
            self._edit_failed = False
