"""Source becomes an outline: its definitions, whole where in use, and each name's first use."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from pact_proxy.core.facts import File
from pact_proxy.core.lines import MAX_LINE, Lines, within
from pact_proxy.core.names import Topics

SHARE, MIN_ROOM = 0.2, 200  # of the view's characters
IN_USE_SHARE = 0.4  # more, for whole definitions
MIN_SCORE = 2  # rare names or quoted lines, for a definition to be in use
RARE = 3  # definitions; a name that more of them hold singles out none

# Views are fragments in any language, which a parser for whole files of one would reject.
_DEFINITION = re.compile(
    r"\s*+(?:(?:export|default|pub(?:\(\w++\))?|async|abstract|static|final|unsafe|data|open) )*+"
    r"(?:def|class|func|fn|fun|function\*?|interface|struct|enum|trait|impl|module|namespace|type"
    r"|object|CREATE (?:TABLE|VIEW|FUNCTION))[ <]\S"
    r"|\s*+(?:public|private|protected|internal) [^=;]*+$"
    r"|(?:export )?(?:const|let|var) |[A-Za-z_][\w:<>*& ]{0,100}+\([^;]*+$"
    r"|\s{1,4}(?!(?:if|for|while|switch|catch|with)\b)(?:async )?\w++\([^;()]*+\)(?:: \S++)? \{$"
    r"|\s*+(?:describe|it|test)\(['\"]"
)
_DECLARATION = re.compile(
    r"[A-Za-z_][\w.-]*+(?:: [^=]++)? ?[=:]|\[[\w.-]++\]$|#{1,4} \w.{0,60}$|(?:from \S++ )?import "
    r"|\t[A-Z]\w++(?: ++[\w*\[=]|\(\w++ \w)|\t\"[\w./-]++\"$|\s++self\.\w++ = "
)
_DEFINED_NAME = re.compile(r"\b(\w++)(?<!\bfunc)\s*+[(:={<\[]")
_HEADING = re.compile(r"#{1,6} \S|\.\. \w++::")
_UNDERLINE = re.compile(r"([=~^-])\1{3,}+\s*+$")
_NAME = re.compile(r"\b\w{0,60}?(?:[A-Za-z0-9]_|_[A-Za-z]|[a-z][A-Z])\w*+")
_CUT_OFF = re.compile(r"truncated|elided|omitted|clipped", re.IGNORECASE)


def outline(lines: Lines, topics: Topics, since: int) -> set[int]:
    """`since` is the turn from which the agent's words count as being about this view."""
    rows, body = lines.contents, lines.body
    size = sum(len(rows[at]) for at in body)
    defining = [at for at in body if _DEFINITION.match(rows[at])]
    in_use = _blocks_in_use(rows, body, defining, topics, since, size * IN_USE_SHARE)
    defining.sort(key=lambda at: _indent(rows[at]))
    declaring = [at for at in body if _DECLARATION.match(rows[at])]
    uses = _first_uses(rows, body, defining)
    talked_of = [at for at, names in uses.items() if topics.among(" ".join(names))]
    ranked = [*defining, *talked_of, *declaring, *uses]
    return in_use | within(max(SHARE * size, MIN_ROOM), rows, ranked or body)


def _blocks_in_use(
    rows: Sequence[str], body: list[int], starts: list[int], topics: Topics, since: int, room: float
) -> set[int]:
    """Whole definitions that the agent has named or edited, or that use what it has named."""
    edges = sorted({*body[:1], *starts, body[-1] + 1}) if body else []
    blocks = [range(start, end) for start, end in pairwise(edges)]
    names = [topics.among("\n".join(rows[b.start : b.stop]), since) for b in blocks]
    spread = Counter(name for found in names for name in found)
    scored = []
    for block, found in zip(blocks, names, strict=True):
        name = _DEFINED_NAME.search(rows[block.start])
        score = sum(1 / spread[name] for name in found if spread[name] <= RARE)
        score += RARE * bool(name and name[1] in found)
        score += sum(topics.was_quoted(rows[at]) for at in block)
        if score >= MIN_SCORE:
            scored.append((-score / len(block) ** 0.5, block.start, block))
    kept: set[int] = set()
    for *_, block in sorted(scored):
        if (size := sum(len(rows[at]) for at in block)) <= room:
            room -= size
            kept.update(block)
    return kept


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip())


def headings(lines: Lines, topics: Topics) -> set[int]:
    rows, body = lines.contents, [at for at in lines.body if lines.contents[at].strip()]
    room = max(SHARE * sum(len(rows[at]) for at in body), MIN_ROOM)
    titles = [at for at in body if _HEADING.match(rows[at])]
    titles += [at - 1 for at in body[1:] if _UNDERLINE.match(rows[at]) and rows[at - 1].strip()]
    return within(room, rows, body[:1], titles, _first_uses(rows, body, titles), body[:3])


def changes(lines: Lines) -> set[int]:
    """Of a diff: its files, then its hunks, then its changed lines."""
    rows = lines.shown
    ranks = (("commit ", "diff ", "Index: "), ("@@ ",), ("+", "-"))
    found = [[at for at in lines.body if rows[at].startswith(starts)] for starts in ranks]
    return within(max(SHARE * sum(map(len, rows)), 3 * MIN_ROOM), rows, *found)


def counted_numbers(lines: Lines, shows: Sequence[File]) -> dict[int, int]:
    """Numbers for a view that has none, up to where the harness may have cut it."""
    if len(shows) != 1 or not shows[0].first or any(lines.numbers):
        return {}
    numbers = {}
    for number, at in enumerate(lines.body, shows[0].first):
        row = lines.shown[at]
        if row.startswith(("[", "<", "…", "...")) and _CUT_OFF.search(row):
            break
        numbers[at] = number
    return numbers


def _first_uses(rows: Sequence[str], body: Sequence[int], shown: list[int]) -> dict[int, set[str]]:
    """The lines that first hold a name, with those names. A bare name would not show its use."""
    seen = {name for at in shown for name in _NAME.findall(rows[at][:MAX_LINE])}
    found = {}
    for at in body:
        if new := set(_NAME.findall(rows[at][:MAX_LINE])) - seen:
            seen |= new
            found[at] = new
    return found
