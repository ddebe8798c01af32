"""Promise 12: each note is true, each pointer has one target, and no protection needs English."""

import json
import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pact_proxy.core.draft import Setting, Step
from pact_proxy.core.edits import Collapse
from pact_proxy.core.loop import Loop
from pact_proxy.core.policy import PRESETS
from pact_proxy.core.steps import STEPS
from pact_proxy.dialects import CHAT
from pact_proxy.models.profile import ModelProfile
from tests.core.chat import BLOCK, FIRST_WORDS, MUSING, builds, run, send, source, step, user
from tests.core.promises import wire
from tests.core.promises.pointers import POINTER, assert_expands

seeded = settings(
    max_examples=30, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)
AT_ONCE = {"keep_output_turns": 1, "cache_read_price": 1, "cache_write_price": 1}


def holds(sent, text):
    return json.dumps(text)[1:-1] in json.dumps(sent.messages)


# A command, its routine line, and what the same program prints when something is amiss.
RUNS = [
    ("pytest -v", "tests/test_cart.py::test_total[{}] PASSED   [ 10%]", "PASSED", "XPASS"),
    ("pytest", "tests/test_part{}.py ............   [ 10%]", "....", ".ss."),
    ("python -m unittest -v", "test_{0} (shop.Cart.test_{0}) ... ok", "ok", "skipped 'no db'"),
    ("cargo test", "test cart::total_of_order_{} ... ok", "ok", "ignored"),
    ("go test -v", "--- PASS: TestTotalOfOrder{} (0.00s)", "PASS", "SKIP"),
    ("go test ./...", "ok  \tshop/internal/part{}\t0.004s", "s", "s [no tests to run]"),
    ("ctest", " 3/25 Test  #3: part{} ......   Passed    0.01 sec", "   Passed", "***Skipped"),
    ("bats --tap .", "ok {} the tables survive a restore", "restore", "restore # skip"),
    ("npx mocha", "    ✔ keeps order {} of a customer", "customer", "customer (skipped)"),
    ("npx jest", "PASS src/shop/part{}.test.js (5.1 s)", "PASS", "RUNS"),
    ("pip install .", "  Downloading part{}-1.0-py3-none-any.whl (12 kB)", "kB)", "kB) yanked"),
    ("apt-get update", "Get:{} http://mirror.example/os main InRelease [8 kB]", "Get", "Ign"),
    ("npm ci", "npm http fetch GET 200 https://npm.example/part{} 12ms", "200", "404"),
    ("cargo build", "   Compiling shop-part-{} v1.0.3", "v1.0.3", "v1.0.3 (patched)"),
    ("ninja", "[{0}/40] Building C object src/part{0}.c.o", "Building", "Skipping"),
]
FINDINGS = [" 41.0%", " coverage: 12.5% of statements", " -> unreachable", " 失败", ": 3 rows lost"]
CLOSING = ["1..40", "", "all done", "bye"]


@pytest.mark.parametrize(("command", "form", "usual", "amiss"), RUNS, ids=[r[0] for r in RUNS])
@settings(seeded, max_examples=8)
@given(st.integers(0, 39), st.none() | st.sampled_from(FINDINGS))
def test_a_changed_status_or_figure_survives_in_any_routine_run(
    command, form, usual, amiss, at, finding
):
    rows = [form.format(n) for n in range(40)]
    rows[at] = rows[at] + finding if finding else amiss.join(rows[at].rsplit(usual, 1))
    sent = send(run(step(command, "\n".join(rows + CLOSING)))).outputs[0].split("\n")
    counts = [int(note[1]) for row in sent if (note := re.match(r"\[(\d+) lines of .* out]", row))]
    assert rows[at] in sent
    assert sum(counts) == 40 + len(CLOSING) - (len(sent) - len(counts)) > 30


@pytest.mark.parametrize(
    "form",
    [
        "[{0}/30] area {0}: accuracy 9{0}%",
        "Checking service {} on its health port ... ok",
        "  ✓ replica {} answers from the edge",
        "?   \tshop/internal/part{}\t[no test files]",
        "Applying shop.00{}_more_fields... OK",
    ],
)
def test_lines_of_no_known_program_stay(form):
    text = "\n".join(map(form.format, range(30)))
    assert send(run(step("./check", text))).outputs == [text]


def test_the_test_that_crashed_is_still_named():
    passed = [f"=== RUN   TestTotal{n}\n--- PASS: TestTotal{n} (0.00s)" for n in range(9)]
    crash = ["=== RUN   TestRefund", "signal: killed"]
    sent = send(run(step("go test -v", "\n".join(passed + crash)))).outputs[0]
    assert sent.split("\n") == ["[18 lines of passing tests left out]", *crash]


def test_an_installed_dependency_keeps_its_version_and_an_odd_folder():
    form = "Requirement already satisfied: part{} in {} (from shop) (1.{})"
    rows = [form.format(n, "/home/me/lib" if n == 9 else "/usr/lib", n) for n in range(20)]
    sent = send(run(step("pip install shop", "\n".join([*rows, "done"])))).outputs[0]
    assert rows[9] in sent
    assert "part14 1.14" in sent
    assert rows[14] not in sent


@pytest.mark.parametrize(
    "command",
    ["wget -qO- http://a.example/r", "make show", "npm ci && cut -f1 r", "ssh a cat r", "gofmt r"],
)
def test_control_characters_in_a_file_stay_whatever_fetched_it(command):
    text = "north 19%\rnorth 20%\nPS1='\x1b[32m$'"
    assert send(run(step(command, text))).outputs == [text]


def test_a_redrawn_line_that_said_something_else_stays():
    drawn = "copying 10%\rcopying 20% disk slow\rcopying 30%\rcopying 100%"
    assert send(run(step("make", drawn))).outputs == ["copying 20% disk slow\rcopying 100%"]


def settings_of(state, start):
    """They begin alike and end differently, so that a first line alone does not tell them apart."""
    return [f"feature_{n}_for_all_customers = {state if n > 5 else 'on'}" for n in range(start, 30)]


looks = st.tuples(
    st.sampled_from(["cat {}.py", "cat -n {}.py", "cat {}.py | head -99", "grep -h e {}.py"]),
    st.sampled_from(["staging", "canary"]),
    st.sampled_from(["on", "off"]),
    st.sampled_from([0, 0, 4]),
)


@pytest.mark.parametrize("policy", ["append-only", "max", {"context_window": 2500}])
def test_every_pointer_has_one_target_among_calls_and_outputs_that_look_alike(policy):
    pointers = []

    @seeded
    @given(st.lists(st.lists(looks, min_size=1, max_size=3), min_size=4, max_size=10))
    def check(turns):
        messages, originals = run(), {}
        for number, calls in enumerate(turns, 1):
            made, results = [], []
            for at, (command, name, state, start) in enumerate(calls):
                rows = settings_of(state, start)
                if "-n" in command:
                    rows = [f"{n}\t{row}" for n, row in enumerate(rows, start + 1)]
                originals[number, at] = "\n".join(rows)
                reply, result = step(command.format(name), originals[number, at])
                made.append({"id": f"{number}.{at}", **reply["tool_calls"][0]})
                results.append({**result, "tool_call_id": f"{number}.{at}"})
            messages += [{**reply, "tool_calls": made, wire.TURN: number}, *results]
        seen = wire.read({"messages": send(messages, policy).messages})
        for end, turn in enumerate(seen[1:], 2):
            for at, (_, text) in enumerate(turn.given):
                if POINTER.search(text):
                    pointers.append(text)
                    assert_expands(text, originals[turn.number, at], seen[:end], at)

    check()
    assert len(pointers) > 10


@pytest.mark.parametrize(
    "between",
    [
        step("sed -i s/x/y/ a.py", "Exit code: 0"),
        step("./format", "done"),
        step("python -c \"open('a.py', 'w').write(fixed)\"", ""),
        step({"file_path": "a.py", "old_string": "x"}, "Zeichenkette fehlt", tool="Edit"),
    ],
)
def test_a_reread_after_an_edit_of_unknown_effect_arrives_whole(between):
    read = step("cat a.py", source("a"))
    assert send(run(read, between, read), "append-only").outputs[2] == source("a")


def test_a_note_is_spelled_out_again_when_its_first_copy_leaves():
    class RemoveTheFirst(Step):
        def edits(self, newest):
            if newest.index == 3:
                yield Collapse([self.draft.turns[1]], "")

    note = f"<system-reminder>\n{'Think before you change a file. ' * 9}\n</system-reminder>"
    turns = CHAT.read({"messages": run(*(step(f"ls {n}", f"a\n{note}") for n in "abc"))})
    setting = Setting(PRESETS["append-only"], ModelProfile())
    loop = Loop(setting, turns.request.turns[0], (*STEPS, RemoveTheFirst))
    for turn in turns.request.turns[:3]:
        loop.advance(turn)
    assert "same system-reminder" in str(loop.result().forms)
    loop.advance(turns.request.turns[3])
    assert "same system-reminder" not in str(loop.result().forms)


# Each language writes an English word as a word of its own, so the structure stays as it was.
SYLLABLES = {
    "no accents": "ka lu mbe sho vri dat nje pul zo gri",
    "accents": "kä lü mbé shø vří dał ñe pül zô gři",
    "Cyrillic": "ка лу мбе шо ври дат нье пул зо гри",
    "Arabic": "كا لو مب شو فر دت نج بل زو غر",
    "Devanagari": "का लु म्बे शो व्री दत न्जे पुल ज़ो ग्री",
    "Chinese": "错 误 文 件 没 有 找 到 因 为",
    "Thai": "ไม่ พบ ไฟล์ ผิด พลาด เพราะ ว่า ต้อง การ แก้",
}


@st.composite
def languages(draw):
    name = draw(st.sampled_from(list(SYLLABLES)))
    syllables = draw(st.permutations(SYLLABLES[name].split()))

    def word(english):
        sounds = "".join(syllables[ord(letter) % 10] for letter in (english[0] * 2)[:3])
        return sounds.upper() if english[0].isupper() else sounds

    def translate(text):
        text = re.sub(r"(?<![\w./`'])[A-Za-z]+(?![\w/`']|\.\w)", word, text)
        if name in ("Chinese", "Thai"):
            text = re.sub(r"(?<=[^\x00-\x7f]) | (?=[^\x00-\x7f])", "", text)
            text = text.replace("?", "\uff1f").replace(":", "\uff1a") if name == "Chinese" else text
        return text.replace("?", "\u061f") if name == "Arabic" else text

    return translate


def said_between_musings(words):
    return [FIRST_WORDS, step("ls", "a.py", f"{MUSING}\n{words}\n{MUSING}I go on.")]


def in_a_build_log(words):
    rows = [f"cc -c src/part{n}.c -o build/part{n}.o" for n in range(60)]
    return [step("npm run build", "\n".join([*rows[:30], words, *rows[30:]]))]


def among_sentences(words):
    return [step("./enrol", f"{source('a')}\n{words}\n{source('b')}")]


# Words that are protected in English, and the turns that hold them.
PROTECTED = [
    ("The root cause is the index in `total`.", said_between_musings),
    ("I must not touch the vendored code.", said_between_musings),
    ("My plan:\n1. Read the parser.\n2. Fix the loop.", said_between_musings),
    ("The root cause is the index.", lambda w: [FIRST_WORDS, step("ls", "a", f"{w}\n{BLOCK}")]),
    (f"{MUSING}I count the rows.", lambda words: [step("./count", "42", words)]),
    ("src/cart.c:88:12: error: 'net_total' is not declared", in_a_build_log),
    ("ERROR: the connection was refused", in_a_build_log),
    ("Could not find the module: permission denied", in_a_build_log),
    ("3 passed, 9 skipped", in_a_build_log),
    ("Your workspace is quiet-falcon", among_sentences),
    ("\n".join([MUSING] * 9), lambda words: [step({"thread": 1}, words, tool="await_it")]),
]


@pytest.mark.parametrize(("words", "turns"), PROTECTED, ids=range(len(PROTECTED)))
@settings(seeded, max_examples=10)
@given(languages(), st.sampled_from(["balanced", "max"]))
def test_what_stays_in_english_stays_in_any_language(words, turns, translate, policy):
    for text in (words, translate(words)):
        assert holds(send(run(*turns(text), *builds(4, 30)), {"extends": policy, **AT_ONCE}), text)


@pytest.mark.parametrize("words", [words for words, turns in PROTECTED if turns is in_a_build_log])
@settings(seeded, max_examples=10)
@given(languages())
def test_no_verdict_or_error_is_behind_a_pointer_in_any_language(words, translate):
    again = send(run(*in_a_build_log(translate(words)) * 2), "append-only").outputs[1]
    assert translate(words) in again
    assert "same as" in again


@seeded
@given(languages())
def test_a_question_and_a_named_document_count_in_any_language(translate):
    answer = f"{MUSING}I count the rows."
    steps = FIRST_WORDS, step("cat SPEC.md", source("spec")), step("./count", "42", answer)
    messages = run(*steps, *builds(4, 30))
    messages[1] = user(translate("What can we do, given SPEC.md and its rules?"))
    sent = send(messages, {"extends": "max", **AT_ONCE})
    assert holds(sent, answer)
    assert holds(sent, source("spec"))


PINS = [f"{n * 7919 % 9000 + 1000} {n * n * 613 % 9000 + 1000}" for n in range(12)]


@pytest.mark.parametrize("policy", ["balanced", "max"])
@pytest.mark.parametrize(
    "table",
    [
        "\n".join(PINS),
        "\n".join(f"│ user {n} │ {pin} │" for n, pin in enumerate(PINS)),
        "\n".join(f"{n},{pin},active" for n, pin in enumerate(PINS)),
        f"{'and so on ' * 60}{PINS[7][:4]} then {PINS[7]}{' and so on' * 60}",
    ],
    ids=["bare", "boxed", "commas", "a long line"],
)
def test_short_values_that_were_said_once_stay_in_any_table(policy, table):
    sent = send(run(*among_sentences(table), *builds(24, 30)), policy)
    assert holds(sent, PINS[7][-4:])
    assert not holds(sent, "the a total for row 20")


def test_so_do_those_in_json():
    made = [{"voucher": f"quiet-{'ab'[n % 2] * n}", "note": "queued " * 9} for n in range(30)]
    sent = send(run(step({"count": 30}, json.dumps(made), tool="issue"), *builds(1)), AT_ONCE)
    head, shape = sent.outputs[0].split("\n")
    assert head == "[Folded JSON to its shape and distinct short values.]"
    assert json.loads(shape) == [made[0], *({"voucher": each["voucher"]} for each in made[1:])]


def test_an_excerpt_leaves_no_tag_without_its_partner():
    text = f"<warning>Too long.\n{source('a')}\n</warning><head>\n{source('b')}\n</head>"
    folded = send(run(step("pytest", f"FAILED {text}"), *builds(1)), AT_ONCE).outputs[0]
    assert folded.startswith("[Folded ")
    assert sorted(re.findall(r"<(\w+)>", folded)) == sorted(re.findall(r"</(\w+)>", folded)) != []
