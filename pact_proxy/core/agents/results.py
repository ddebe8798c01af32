"""What each result of a conversation holds, and who speaks in it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pact_proxy.core import lines
from pact_proxy.core.agents import speakers
from pact_proxy.core.agents.arguments import scalars
from pact_proxy.core.agents.output import ending_of, json_in, lines_of, with_notes_as_frame
from pact_proxy.core.agents.profile import AgentProfile
from pact_proxy.core.facts import Action, Kind, Meaning, Result
from pact_proxy.core.lines import IN_A_FILE, VERDICT, Lines, covers
from pact_proxy.core.names import SPACELESS
from pact_proxy.core.turns import Entry

MAX_STUB = 800  # characters
MAX_RELAYED = 16_000  # characters
MIN_TICKET, TICKET_LOOKS = 200, 2  # characters, and calls: its text, then its comments
MAX_RELAYS = 8  # of one tool; one that gives sentences more often serves documents

SAMPLE = 200  # lines

_PATH = re.compile(r"/\S*+$")
_AROUND_A_HIT = re.compile(r"\d{1,9}-|\s|$")
_LETTER = r"[^\s\x00-@\[-`{-\xbf\u2000-\u2bff]"  # in any script, with its vowel signs
_SENTENCE = re.compile(rf"(?: (?![A-Z]{{2}}){_LETTER}{{1,24}}+,?){{6}}|{SPACELESS}{{8}}")
_LIKE_CODE = re.compile(
    r"^(?:\s*+(?:def|class|func|fn|function|import|from|return|if|for|#|//) |.*[{};]$)"
)
_SOURCE_FILE = re.compile(
    r"\w\.(?:pyi?|[cm]?[jt]sx?|go|rs|[ch]|cc|[ch]pp|java|kt|rb|php|cs|swift)\b"
)
_FETCHES = re.compile(
    r"(?:^|_)(?:get|read|fetch|view|open|load|show)(?!\w{0,60}?(?:output|log|status|process|next))",
    re.IGNORECASE,
)
_INTERPRETER = re.compile(r"(?:\S*/)?(?:python[\d.]*+|node)")
_HAS_EFFECTS = re.compile(
    r"https?:|requests\.|urllib|socket|fetch\(|connect\(|subprocess|child_process|system\(|shutil"
    r"|secret|passw|uuid|crypto|random\.choice|write|dump\(|fileinput|rename"
    r"|(?:creat|issu|generat|provision|regist|rotat)e\w{0,40}+\("
)


class ResultReader:
    def __init__(self, wording: AgentProfile) -> None:
        self._wording = wording
        self._rules = speakers.rules_pattern(wording.rules)
        self._named: set[str] = set()
        self._notes: set[str] = set()
        self._looks = Counter[str]()  # by ticket
        self._relays = Counter[str]()  # by tool
        self._views: dict[str, Result] = {}  # the newest, by signature and by path
        self._changes = 0  # calls so far that may have changed what a read gives
        self._read_at: dict[Result, int] = {}  # by that count
        self._written: dict[str, int] = {}  # likewise, by the file's name
        self._probes: set[str] = (
            set()
        )  # the names of scripts that the agent wrote to look at things

    def hear(self, words: str) -> None:
        """A document that these words name is protected from now on."""
        self._named |= speakers.names_in(words)

    def read(self, position: int, entry: Entry, action: Action) -> Result:
        text, does, wording = entry.text, action.does, self._wording
        instructs = any(map(self._rules.search, does.words)) or any(
            speakers.is_document(file, text) and speakers.is_named(file.path, self._named)
            for file in does.shows
        )
        if (
            does.effect != "edits"
            and not does.shows
            and speakers.names_one(does.words, self._named)
        ):
            instructs = instructs or is_prose(text.split("\n", SAMPLE))
        instructs = instructs or self._is_ticket(action, text)
        if entry.width:
            image = Result(position, action, "", lines.plain(""), "image")
            return replace(image, speaker=does.speaker, instructs=instructs)
        value = json_in(text)
        split = lines_of(text, value is not None, does, wording.frame)
        notes = speakers.notes_in("\n".join(split.shown), wording.notes) if "<" in text else []
        split, closing = with_notes_as_frame(split, notes)
        kind = kind_of_output(does, split, value is not None)
        if does.kind == "json" and not split.envelope:
            value = None  # its keys are the file's own, and not the harness's
        ending, code = ending_of(split, value, does, entry.failed, wording)
        speaker = does.speaker
        if speaker == "tool":
            speaker = speakers.speaker_in(text, value, bool(does.shows), wording)
        if speaker == "tool" and does.may_relay and self._is_relayed(action.tool, text, value):
            speaker = "subagent"
        new_notes = tuple(note for note in dict.fromkeys(notes) if note not in self._notes)
        self._notes.update(new_notes)
        facts = kind, ending, code, speaker, instructs, new_notes
        is_probe = self._is_probe(action)
        result = Result(position, action, text, split, *facts, None, closing, is_probe)
        if does.effect != "reads" and not does.shows:
            self._changes += 1
        if ending != "badly":
            self._written |= dict.fromkeys(map(_name, does.writes), self._changes)
        return self._linked(result)

    def _is_probe(self, action: Action) -> bool:
        does = action.does
        if does.effect != "unknown" and not does.writes:
            return False
        written = set(map(_name, does.writes))
        runs = [then for word, then in pairwise(does.words) if _INTERPRETER.fullmatch(word)]
        if not (runs or does.is_whole_file or action.tool == "create" or written & self._probes):
            return False
        if _HAS_EFFECTS.search(action.body.lower()):
            self._probes -= written
            return False
        self._probes |= written if does.is_whole_file or action.tool == "create" else set()
        return bool(runs) and all(w in ("-c", "-e", "-") or _name(w) in self._probes for w in runs)

    def _is_ticket(self, action: Action, text: str) -> bool:
        """The first looks at one that a person named. Later ones are for its state."""
        is_candidate = action.does.effect != "edits" and not action.does.shows
        if not (is_candidate and MIN_TICKET < len(text) < MAX_RELAYED):
            return False
        ticket = speakers.ticket_fetched(action.tool, action.body, self._named)
        self._looks[ticket] += 1
        return bool(ticket) and self._looks[ticket] <= TICKET_LOOKS

    def _is_relayed(self, tool: str, text: str, value: object) -> bool:
        """Sentences from a tool that we do not know. No call could bring them back."""
        if len(text) > MAX_RELAYED or self._relays[tool] >= MAX_RELAYS:
            return False
        said = max((str(item) for _, item, _ in scalars(value or text)), key=len, default="")
        is_relayed = len(said) > len(text) / 2 and is_prose(said.split("\n"))
        self._relays[tool] += is_relayed
        return is_relayed

    def _linked(self, result: Result) -> Result:
        """What may be an "unchanged" stub gets the earlier result that it would stand for."""
        action, text = result.action, result.text
        keys = [action.signature, *(_name(file.path) for file in action.does.shows)]
        if len(text) < MAX_STUB:
            known = [self._views[key] for key in keys if key in self._views]
            if any(phrase in text for phrase in self._wording.unchanged):
                return replace(result, same_as=next(iter(known), None))
            if earlier := next((old for old in known if self._may_stand_for(result, old)), None):
                return replace(result, same_as=earlier)
        if result.ending != "badly" and result.lines.body:
            self._views |= dict.fromkeys(keys, result)
            self._read_at[result] = self._changes
        return result

    def _may_stand_for(self, new: Result, old: Result) -> bool:
        """A short answer to the same read, which is no part of what that gave before."""
        does, then = new.action.does, self._read_at[old]
        if len(old.text) <= 2 * len(new.text) or not new.lines.texts or any(new.lines.numbers):
            return False
        is_same = new.action.signature == old.action.signature
        if does.shows:
            is_same |= any(
                a.first and a[1:] == b[1:] and (a.path.endswith(b.path) or b.path.endswith(a.path))
                for a in does.shows[:1]
                for b in old.action.does.shows[:1]
            )
            is_same &= all(self._written.get(_name(f.path), 0) <= then for f in does.shows)
        elif does.effect == "unknown":
            is_same &= bool(_FETCHES.search(new.action.tool))
        else:  # a search or a listing may well be shorter after any change
            is_same &= does.effect == "reads" and then == self._changes
        return is_same and not covers(old.lines.texts, new.lines.texts, 0.6)


def _name(path: str) -> str:
    return path if "://" in path else path.rpartition("/")[2]


def kind_of_output(does: Meaning, lines: Lines, is_json: bool) -> Kind:
    rows = [lines.contents[at] for at in lines.body[:SAMPLE]]
    if does.kind == "source" and not any(lines.numbers) and _mostly(_PATH, rows):
        return "listing"  # a tool that shows a file may list a folder as well
    if does.kind == "search" and _mostly(_AROUND_A_HIT, rows):
        return "source"  # with so much context, it is a way to view one file
    if does.effect == "reads" and does.kind in ("prose", "unknown") and _mostly(IN_A_FILE, rows):
        return "search"
    if does.kind not in ("unknown", "image"):
        return does.kind
    if is_json and not lines.envelope:
        return "json"
    if does.effect == "reads" and any(row.startswith("@@ -") for row in rows):
        return "diff"
    if does.effect == "reads" and not does.shows and is_prose(rows):
        return "prose"
    if any(VERDICT.search(row) for row in lines.shown[-12:]):
        return "tests"
    if any(row.startswith("Traceback (most") for row in lines.shown):
        return "traceback"
    # Whatever fetched it, code that comes back from a call which names a source file is a view.
    if does.effect == "unknown" and _SOURCE_FILE.search(" ".join(does.words)):
        rows = [row[:300].rstrip() for row in rows if row.strip()]
        return "source" if _mostly(_LIKE_CODE, rows, 0.3) else "unknown"
    return "unknown"


def is_prose(rows: Sequence[str]) -> bool:
    return sum(len(row) for row in rows if _SENTENCE.search(row)) > sum(map(len, rows)) / 2


def _mostly(sign: re.Pattern[str], rows: Sequence[str], share: float = 0.6) -> bool:
    return len(rows) > 8 and sum(map(bool, map(sign.match, rows))) > share * len(rows)
