"""Answers the calls that the model makes while it writes one reply."""

from dataclasses import dataclass, field

from hylat_bridge.model import LatentModel
from hylat_bridge.prompt import Prompt
from hylat_bridge.specialist import markup
from hylat_bridge.specialist.consultant import Consultant, Consultation

MAX_CALLS = 8


@dataclass
class Session:
    model: LatentModel
    consultant: Consultant
    current: str | None
    with_tokens: bool = True
    consultations: list[Consultation] = field(default_factory=list)

    def __call__(self, text: str) -> tuple[str, Prompt] | None:
        """If `text` has reached the end of a call: what to show, and what the model reads."""
        if len(self.consultations) >= MAX_CALLS or not (found := markup.CALL.search(text)):
            return None
        self.consultations.append(answer := self.consultant.ask(self.current, found[1].strip()))
        return markup.receipt(answer), markup.result(self.model, answer, self.with_tokens)
