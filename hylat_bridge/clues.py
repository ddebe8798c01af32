"""What a token's embedding does not say: its word, where it stands, and whether it is repeated."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

CLUES = 13  # for each token

WORD = re.compile(r"\w+(?:[./-]\w+)*|\W")
CODE = re.compile(r"(?<!`)`[^`\n]{1,80}+`")
SENTENCE_END = re.compile(r"[.!?]\s|\n")


class Clues(NamedTuple):
    """Each has an entry for every token."""

    rows: list[list[float]]
    word: list[int]  # the number of the word, name or path that it is part of
    repeated: list[bool]  # whether that word comes again later


def clues_of(ids: Sequence[int], pieces: Sequence[str]) -> Clues:
    """`pieces` spell the tokens. The proxy keeps code and the last sentence, so both are marked."""
    text, ends = "".join(pieces), list(accumulate(map(len, pieces)))
    starts = [match.start() for match in WORD.finditer(text)]
    groups = groupby(range(len(ids)), key=lambda at: bisect_right(starts, ends[at] - 1))
    places = [list(group) for _, group in groups]
    words = ["".join(pieces[at] for at in place).strip() for place in places]
    code = {at for match in CODE.finditer(text) for at in range(*match.span())}
    closing = max((end.end() for end in SENTENCE_END.finditer(text.rstrip())), default=0)
    in_code = {w for w, place in zip(words, places, strict=True) if ends[place[0]] - 1 in code}
    in_closing = {w for w, place in zip(words, places, strict=True) if ends[place[0]] > closing}
    times, last = Counter(words), {word: number for number, word in enumerate(words)}
    clues = Clues([], [], [])
    for number, (word, place) in enumerate(zip(words, places, strict=True)):
        repeated = last[word] > number
        rarest = max(ids[at] for at in place)  # vocabularies list their common tokens first
        row = [
            math.log(number + 1) / 2 - 2,
            math.log(len(words) - number) / 2 - 2,
            2 * number / len(words) - 1,
            math.log(times[word]),
            math.log(len(place)),
            math.log(rarest + 1) / 2 - 3.5,
            word.isalpha(),
            word.isdigit(),
            word.islower(),
            word[:1].isalnum(),
            word in in_code,
            word in in_closing,
            3 * repeated,
        ]
        clues.rows.extend([row] * len(place))
        clues.word.extend([number] * len(place))
        clues.repeated.extend([repeated] * len(place))
    return clues
