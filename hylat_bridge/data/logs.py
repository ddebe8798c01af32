"""Encode examples from agents' own logs: recover a turn's reasoning, and carry on from it."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

from hylat_bridge.data.examples import Corpus, HeldOutItem, Reading, exchange, hidden, turn
from hylat_bridge.data.files import expand
from hylat_bridge.data.transcripts import Entry, read_transcripts
from hylat_bridge.errors import InputError
from hylat_bridge.protocol import REPEAT

MIN_ELABORATION = 80
# In characters. An example is a window on one turn, so that long logs train at a fixed cost.
MAX_ELABORATION = 1200
MAX_CONTEXT = 400

STAYS_TEXT = re.compile(
    r"```.*?```|<summary>(?:(?!<summary>).)*?</summary>|<function=.*", re.DOTALL
)
NAME = re.compile(r"`[^`\n]+`|\b\w+(?:[./_]\w+)+|\b[a-z]+[A-Z]\w+")
CUE = re.compile(r"\b([A-Za-z]+ [A-Za-z]+) ([a-z]{5,})\b(?![./_]\w)")


def logs_corpus(paths: Sequence[Path], seed: int) -> Corpus:
    """A tenth of the conversations is held out; of a lone conversation, a tenth of its turns."""
    rng, corpus = Random(seed), Corpus()
    files = expand(paths, "*.json", "*.jsonl", "*.jsonl.gz", "*.traj")
    groups = [w for path in files for t in read_transcripts(path) if (w := _windows(t))]
    if files and not groups:
        raise InputError(f"no turn in the logs has {MIN_ELABORATION} characters of reasoning")
    if len(groups) == 1:
        groups = [[window] for window in groups[0]]
    rng.shuffle(groups)
    cut = (len(groups) + 8) // 10
    for history, following in (window for group in groups[cut:] for window in group):
        elaboration = history[1].content[0].text
        corpus.readings.append(history + exchange(REPEAT, elaboration))
        if following:
            corpus.readings.append(history + following)
        if item := _cloze(rng, history):
            corpus.readings.append(history + exchange(item.question, item.answer))
    tests = (_cloze(rng, history) for group in groups[:cut] for history, _ in group)
    corpus.held_out += filter(None, tests)
    return corpus


def _windows(entries: list[Entry]) -> list[tuple[Reading, Reading]]:
    """For each wordy turn: the turn with what led to it, and the exchange that came next."""
    windows = []
    for index, entry in enumerate(entries):
        prose = f"{entry.reasoning}\n{STAYS_TEXT.sub('', entry.text)}".strip()
        if index == 0 or entry.role != "assistant" or len(prose) < MIN_ELABORATION:
            continue
        elaboration = prose[-MAX_ELABORATION:]
        names = ", ".join(dict.fromkeys(NAME.findall(elaboration)))[:MAX_CONTEXT]
        history = [
            turn("user", entries[index - 1].text[-MAX_CONTEXT:]),
            turn("assistant", hidden(elaboration), names, _action(entry)),
        ]
        following = []
        if index + 2 < len(entries):
            output, reply = entries[index + 1 : index + 3]
            if said := f"{reply.text}\n{reply.calls}".strip():
                following = exchange(output.text[-MAX_CONTEXT:], said[:MAX_CONTEXT])
        windows.append((history, following))
    return windows


def _action(entry: Entry) -> str:
    return "\n".join([*STAYS_TEXT.findall(entry.text), entry.calls]).strip()[:MAX_CONTEXT]


def _cloze(rng: Random, history: Reading) -> HeldOutItem | None:
    """Asks for a word that stands in the elaboration and nowhere else."""
    elaboration = history[1].content[0].text
    visible = " ".join(p.text for t in history for p in t.content if p.type == "text").lower()
    cues = [
        (cue, word)
        for cue, word in CUE.findall(elaboration)
        if word not in f"{visible} {cue}" and elaboration.count(cue) == 1
    ]
    if not cues:
        return None
    cue, word = rng.choice(cues)
    question = f'In your reasoning, which word followed "{cue}"?'
    messages = [*history, turn("user", question)]
    return HeldOutItem(elaboration=elaboration, question=question, answer=word, messages=messages)
