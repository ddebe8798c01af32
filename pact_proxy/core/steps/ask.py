"""Asks the model for summary blocks, always or once they would pay."""

from collections.abc import Iterator

from pact_proxy.core import record
from pact_proxy.core.draft import Step
from pact_proxy.core.edits import Edit, Note
from pact_proxy.core.sent import SentTurn
from pact_proxy.models import tokens

INSTRUCTION = "instruction"  # the note's topic
# A block is paid for as output, so it pays only where it replaces much more than itself.
WORDY_TOKENS = 200
WORDY_SHARE = 0.75
WORDY_TURNS = 3


class Ask(Step):
    _asked = False
    _turns = _wordy = 0

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        if newest.record is not None:
            self._turns += 1
            commentary = (
                newest.original_reply_size - newest.reply_size + tokens.count(newest.record)
            )
            self._wordy += commentary > WORDY_TOKENS
        if not self._asked and self._is_due(newest):
            text = record.CHANNEL_INSTRUCTION if self.setting.in_channel else record.INSTRUCTION
            # It stays where it first appears, so that it never breaks the cache.
            yield Note(INSTRUCTION, text, prefer="user" if newest.index else "system")
            self._asked = INSTRUCTION in newest.notes

    def _is_due(self, newest: SentTurn) -> bool:
        style, mode = newest.facts.style, self.policy.summary
        if self.setting.in_channel:
            return not style.unknown
        wordy = self._wordy >= max(WORDY_TURNS, WORDY_SHARE * self._turns)
        # Such a model may return a block as thinking, which is never cut, so it would not pay.
        wordy &= not self.setting.profile.rules.binds_thinking
        return style.acts and (mode == "always" or (mode == "auto" and wordy))
