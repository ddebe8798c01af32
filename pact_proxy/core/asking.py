"""Decides at which turn the model is asked for summary blocks."""

from pact_proxy.core import summary
from pact_proxy.core.policy import Policy
from pact_proxy.core.slots import Slot

# A block is paid for as output, so it pays only where it replaces much more than itself.
WORDY_TOKENS = 200
WORDY_TURNS = 3


class Asker:
    def __init__(self, policy: Policy, in_channel: bool) -> None:
        self._mode = "always" if in_channel else policy.summary
        self.instruction = summary.CHANNEL_INSTRUCTION if in_channel else summary.INSTRUCTION
        self.asked = False
        self._turns = self._commentary = 0

    def saw(self, commentary_tokens: int) -> None:
        self._turns += 1
        self._commentary += commentary_tokens

    def ask_if_due(self, slot: Slot) -> None:
        """The instruction stays where it first appears, so that it never breaks the cache."""
        wordy = self._turns >= WORDY_TURNS and self._commentary > WORDY_TOKENS * self._turns
        if not self.asked and (self._mode == "always" or (self._mode == "auto" and wordy)):
            prefer = "user" if slot.index else "system"
            self.asked = slot.add_note("instruction", self.instruction, prefer)
