"""The file of stage-2 dialogues, which `hylat-bridge dialogues` writes and `train` reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from hylat_bridge.data.examples import Corpus, Dialogue
from hylat_bridge.data.files import expand, read_rows
from hylat_bridge.errors import InputError

Method = Literal["refinement", "decomposition"]


class Record(BaseModel):
    """A dialogue, or why there is none, so that a resumed build does not pay for it again."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    method: Method  # first: it tells a line of ours that was cut short from anything else
    question: str
    models: list[str] = []
    rounds: Dialogue = []
    dropped: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        agents = list(map(len, self.rounds))
        if not (self.dropped or (len(agents) == 2 and agents[0] == agents[1] > 1)):
            raise ValueError("rounds must be two, with the same two or more agents in each")
        return self


def read_dialogues(paths: Sequence[Path], corpus: Corpus) -> list[Dialogue]:
    """All but those on a question that `corpus` holds out."""
    held_out = {each.question for each in corpus.debate}
    records = [
        r for path in expand(paths, "*.jsonl", "*.jsonl.gz") for r in read_rows(path, Record)
    ]
    dialogues = [r.rounds for r in records if not r.dropped and r.question not in held_out]
    if not dialogues:
        raise InputError("--dialogues has nothing to train on: each one is dropped or held out")
    return dialogues
