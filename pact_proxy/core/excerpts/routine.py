"""Finds the long runs of routine lines in an output, and puts a count in their place.

A line is routine only if all of it is a form that a known program prints. Any other is a result."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from pact_proxy.core.excerpts import listing, search
from pact_proxy.core.excerpts.handles import ROUTINE, names_something, shape_of_line
from pact_proxy.core.excerpts.run import LAST_LINES, library_frames
from pact_proxy.core.facts import Result
from pact_proxy.core.lines import FILE, MAX_LINE, PLACE, Lines, errors_among
from pact_proxy.core.names import Topics

MIN_RUN = 4  # lines
MIN_SAVING = 200  # characters, over the whole output
MAX_FORM = 600  # characters
LISTING_ROOM = 1300  # characters
SAME_HITS = 5  # with one text, after which only their places are given

_PASSING, _HITS, _ENTRIES = "passing tests", "hits", "the listing"
_INSTALLED = "dependencies already installed"

_TIME = r"[\d.]++ ?m?s(?:ec)?"
_SIZE = r"[\d.,]++ ?(?:[kKMG]i?B|B|bytes)"
_PERCENT = r"\[ *+\d++%\]"
_NODE = r"[^\s:]++::[\w:.-]++(?:\[[^\]]*+\])?"
_PACKAGE = r"[A-Za-z0-9][\w.+:\[\],-]*+"
_VERSION = r"\(\d[\w.+:~*-]*+\)"  # an agent may mask digits that look like a secret
_WANTED = rf"{_PACKAGE}(?:[<>=!~][\w.*,<>=!~+-]*+)?"
_FROM = r"\(from (?:[^\s()]++|-r \S++ \(line \d++\)[^\s()]*+)\)"
_ARCHIVE = r"\S+\.(?:whl|whl\.metadata|tar\.gz|zip)"

# Each label says no more than its forms show. A file or a package may pass with all tests skipped.
_FORMS = {
    _PASSING: (
        rf"{_NODE} PASSED(?: ++{_PERCENT})?|(?:\[gw\d++\] {_PERCENT} )?PASSED {_NODE}",  # pytest
        rf"(?:\S+\.py )?\.++ ++{_PERCENT}",
        r"test\w*+ \([\w.]++\) \.\.\. ok|test_\w++ ok",  # unittest, SymPy
        r"test (?:[\w:]++|\S++ - \S++ \(line \d++\))(?: - should panic)? \.\.\. ok",  # cargo
        rf" ++PASS \[ *+{_TIME}\] [\w:/-]++ [\w:]++",  # nextest
        rf" *+--- PASS: \S++ \({_TIME}\)",  # go
        rf"\[ {{7}}OK \] \S++ \({_TIME}\)",  # GoogleTest
        rf" *+\d++/\d++ Test ++#\d++: \S++ \.++ ++Passed ++{_TIME}",  # CTest
        r"[\w.]++ > \w++(?:\(\))? PASSED",  # Gradle
    ),
    "test files marked PASS": (rf" ?PASS ++\S+\.[cm]?[jt]sx?(?: \({_TIME}\))?",),  # Jest
    "packages marked ok": (rf"ok ++\t\S++\t(?:{_TIME}|\(cached\))",),  # go
    _INSTALLED: (
        rf" *+Requirement already satisfied: {_WANTED} in \S++ \(from [^\s()]++\) {_VERSION}",
    ),
    "systemd links created": (r"Created symlink /etc/systemd/\S++ → /\S++",),
    "progress": (
        rf" *+Collecting {_WANTED}(?: {_FROM})?",  # pip
        rf" *+(?:Downloading|Using cached) {_ARCHIVE}(?: \({_SIZE}\))?",
        rf" *+[━╸╺]++ [\d.]++/{_SIZE} (?:{_SIZE}/s|\?) ++(?:eta )?[\d:-]++",
        r" *+(?:Installing (?:build|backend) dependencies|Getting requirements to build \w++"
        r"|Building (?:wheel|editable) for [\w.-]++ \([\w.]++\)"
        r"|Checking if build backend supports build_editable"
        r"|Preparing (?:editable )?metadata \([\w.]++\))"
        r"(?: \.\.\. done|: started|: finished with status 'done')",
        r" *+(?:copying \S++ -> |creating )build/\S++",  # setuptools
        rf"(?:reading sources|writing output|copying images)\.\.\. {_PERCENT} \S++",  # Sphinx
        r"Hit:\d++ \w++:\S++ \S++ (?:In)?Release",  # apt
        rf"Get:\d++ \w++:\S++ \S++(?: [\w.+:~*-]++){{1,4}} \[{_SIZE}\]",
        rf"Selecting previously unselected package {_PACKAGE}|Preparing to unpack \S+\.deb \.\.\.",
        rf"(?:Unpacking|Setting up|Processing triggers for) {_PACKAGE} {_VERSION}"
        rf"(?: over {_VERSION})? \.\.\.",
        r"\(Reading database \.\.\.(?: \d++%| \d++ files and directories currently installed\.\))?",
        r" ++(?:Compiling|Checking|Downloaded) [\w-]++ v\d++\.\d++\.[\w.+-]++(?: \(/\S+\))?",
        r"go: downloading \S++ v\d\S++",
        r"(?:\[INFO\] )?Download(?:ing|ed) from [\w.-]++: \w++://\S++"  # Maven
        rf"(?: \({_SIZE} at {_SIZE}/s\))?",
        rf"npm http fetch GET (?:200|304) \S++ {_TIME}(?: \(cache \w++\))?",
        r"[0-9a-f]{12}: (?:Pulling fs layer|Waiting|Verifying Checksum|Already exists"  # docker
        r"|(?:Download|Pull) complete)",
        r"(?:remote: )?(?:(?:Counting|Compressing|Receiving) objects|Resolving deltas): ++\d++% "
        rf"\(\d++/\d++\)(?:, {_SIZE} \| {_SIZE}/s)?(?:, done\.)?",  # git
        rf"(?:{_PERCENT}|\[\d++/\d++\]) Building (?:C|CXX|CUDA|ASM) object \S+\.o(?:bj)?",  # CMake
        r" *+\d++K(?: \.{10}){5} ++\d++% ++[\d.,]++[KMG]? [\dhms]++",  # wget
    ),
}
_LABELS = list(_FORMS)
_FORM = re.compile("|".join(f"({'|'.join(forms)})" for forms in _FORMS.values()))
_VERSIONED = re.compile(r"already satisfied: ([\w.-]++)\S*+ in (\S++) \S++ \S++ \((\S+)\)")
# Any script can print a tick or "ok", so these count only beside a runner's own plan or summary.
# A title is free text: with a bracket, a colon or a figure, it may hold more than a name.
_TITLED = re.compile(rf"(?: ++[✓✔√]|ok \d++) (?:[\w ,'/-]|\.(?!\d))+?(?: \({_TIME}\))?")
_RUNNER = re.compile(r"^(?:1\.\.\d++|Tests: .* total| ++\d++ passing \(\w++\))\r?$", re.MULTILINE)
_NOT_RUN = re.compile(r"skip|todo|pending|ignor|flaky|retr|not run|disabled", re.IGNORECASE)
# A test's opening line may be all that names the one which crashed, or which printed what follows.
_OPENS = re.compile(r"(?:=== (?:RUN|PAUSE|CONT) ++|\[ RUN {6}\] | ++Start ++\d++: )(\S++)")
# CI and container logs start each line with its time. GitHub's puts the job and the step first.
_STAMP = re.compile(r"(?:[^\t]{1,80}+\t){0,2}\[?\d{4}-\d\d-\d\dT[\d:.]++Z\]? ")


def without_routine(result: Result, topics: Topics, huge_listing: int) -> Lines | None:
    lines, does = result.lines, result.action.does
    if len(lines.shown) <= MIN_RUN:
        return None
    if result.kind == "listing":
        labels = _of_listing(lines, topics, huge_listing)
    else:
        labels = _of_search(lines) if result.kind == "search" else _of_log(lines)
    if not labels:
        return None
    errors = errors_among(lines.shown)
    labels = {at: label for at, label in labels.items() if lines.shown[at] not in errors}
    if result.kind not in ("listing", "search"):  # it shows how far the program got
        labels.pop(max((at for at in lines.body if lines.shown[at].strip()), default=0), None)
    if does.effect == "unknown":  # it cannot be asked again
        last = set(lines.body[-LAST_LINES:])
        labels = {
            at: label
            for at, label in labels.items()
            if at not in last and not names_something(lines.shown[at])
        }
    rows: list[str] = []
    marks: set[int] = set()
    for is_routine, group in groupby(range(len(lines.shown)), labels.__contains__):
        run = list(group)
        given = [lines.shown[at] for at in run]
        is_long = is_routine and len(run) >= (3 if result.kind == "listing" else MIN_RUN)
        notes = _notes(given, Counter(labels[at] for at in run)) if is_long else given
        if sum(map(len, notes)) < sum(map(len, given)):
            marks.update(range(len(rows), len(rows) + len(notes)))
            rows += notes
        else:
            marks |= {len(rows) + step for step, at in enumerate(run) if at in lines.frame}
            rows += given
    if sum(map(len, lines.shown)) - sum(map(len, rows)) < MIN_SAVING:
        return None
    if does.effect == "reads" and result.kind == "listing":
        first = next(at for at in sorted(marks) if rows[at].endswith(" left out]"))
        rows[first] = f"{rows[first][:-1]}; repeat the call to see them all]"
    return Lines(shown := tuple(rows), shown, (None,) * len(rows), frozenset(marks), lines.envelope)


def _notes(run: list[str], labels: Counter[str]) -> list[str]:
    if _ENTRIES in labels:
        return [f"[{len(run)} lines left out]"]
    if _HITS not in labels:
        counts = (f"{count} line{'s' * (count > 1)} of {label}" for label, count in labels.items())
        installed = (found for row in run if (found := _VERSIONED.search(row)))
        versions = ", ".join(dict.fromkeys(f"{found[1]} {found[3]}" for found in installed))
        return [f"[{' and '.join(counts)} left out{': ' * bool(versions)}{versions}]"]
    places: dict[str, list[str]] = {}
    for place, text in map(_parts_of_hit, run):
        places.setdefault(text, []).append(place)
    return [
        f"[{len(found)} more with the text `{text}` left out, at: "
        f"{search.in_braces(search.listed(found))}]"
        for text, found in places.items()
    ]


def _of_log(lines: Lines) -> dict[int, str]:
    rows = {at: _unstamped(lines.shown[at].rstrip()) for at in lines.body}
    rows = {at: row for at, row in rows.items() if len(row) <= MAX_FORM}
    forms = {at: _FORM.fullmatch(row) for at, row in rows.items()}
    labels = {
        at: _LABELS[form.lastindex - 1] for at, form in forms.items() if form and form.lastindex
    }
    folders = {
        at: found[2]
        for at, label in labels.items()
        if label == _INSTALLED and (found := _VERSIONED.search(rows[at]))
    }
    for at in {folder: at for at, folder in reversed(folders.items())}.values():
        del labels[at]  # the first in each folder names it
    titled = [at for at, row in rows.items() if _TITLED.fullmatch(row)]
    if titled and _RUNNER.search("\n".join(rows.values())):
        labels |= dict.fromkeys(_alike(titled, rows), _PASSING)
    passed = {
        word for at, label in labels.items() if label == _PASSING for word in rows[at].split()
    }
    for at in reversed(rows) if passed else ():
        if at + 1 in labels and (opening := _OPENS.fullmatch(rows[at])) and opening[1] in passed:
            labels[at] = _PASSING
    return labels | dict.fromkeys(library_frames(lines.shown), "library frames")


def _alike(titled: Sequence[int], rows: dict[int, str]) -> list[int]:
    """Among titles that only count up, any other is news."""
    shapes = {at: shape_of_line(rows[at].partition(" (")[0]) for at in titled}
    times = Counter(shapes.values())
    common = [at for at in titled if times[shapes[at]] >= ROUTINE]
    alike = common if 2 * len(common) > len(titled) else titled
    return [at for at in alike if not _NOT_RUN.search(rows[at])]


def _unstamped(row: str) -> str:
    return row[stamp.end() :] if "Z" in row and (stamp := _STAMP.match(row)) else row


def _of_search(lines: Lines) -> dict[int, str]:
    """Only hits whose text says nothing new. Any other is source that the agent asked for."""
    seen: Counter[str] = Counter()
    labels = {}
    for at in lines.body:
        place, text = _parts_of_hit(lines.shown[at])
        if place and text and len(text) <= MAX_LINE:
            seen[text] += 1
            if seen[text] > SAME_HITS:
                labels[at] = _HITS
    return labels


def _parts_of_hit(row: str) -> tuple[str, str]:
    place = PLACE.match(row)
    if not place and (file := FILE.match(row)) and "/" in file[0]:
        place = file
    return (place[0], row[place.end() :].rstrip("\r")) if place else ("", row)


def _of_listing(lines: Lines, topics: Topics, huge: int) -> dict[int, str]:
    if sum(len(lines.shown[at]) for at in lines.body) < huge:
        return {}
    kept = listing.entries(lines, topics, LISTING_ROOM)
    others = {at for at in lines.body if not listing.is_entry(lines.shown[at])}
    kept = listing.with_headings(lines, kept | others)
    return {at: _ENTRIES for at in lines.body if at not in kept}
