"""Repeated output becomes a pointer, except where that could send an agent in circles."""

import pytest

from tests.core.chat import builds, run, send, source, step

FILE = source("file", 12)
ROWS = FILE.split("\n")
FROM_THE_TOP = 'from "the file total for row 0 is"'


def numbered(rows, first=1):
    return "\n".join(f"{number}\t{row}" for number, row in enumerate(rows, first))


def outputs(*steps, policy="append-only"):
    return send(run(*steps), policy).outputs


def test_a_repeat_points_to_the_first():
    assert outputs(step("cat a.py", FILE), step("ls", "a.py"), step("cat a.py", FILE)) == [
        FILE,
        "a.py",
        f"[12 lines same as earlier `cat a.py` output, {FROM_THE_TOP}]",
    ]


def test_a_pointer_names_another_command_and_where_its_lines_start():
    tail = "\n".join(ROWS[4:])
    assert outputs(step("cat a.py", FILE), step("tail a.py", tail))[1] == (
        '[8 lines same as earlier `cat a.py` output, from "the file total for row 4 is"]'
    )


def test_lines_that_moved_keep_their_new_numbers():
    moved = numbered(ROWS[2:], first=5)
    assert outputs(step("cat -n a.py", numbered(ROWS)), step("nl a.py | tail", moved))[1] == (
        "[lines 5-14 same as earlier `cat -n a.py` output, from its line 3]"
    )


def test_output_points_to_the_call_that_wrote_it():
    write = step(
        {"command": "create", "path": "a.py", "file_text": FILE}, "Created.", tool="file_editor"
    )
    assert outputs(write, step("cat a.py", FILE))[1] == (
        '[12 lines same as earlier `create a.py` call, from "the file total for row 0 is"]'
    )


def test_a_read_for_line_numbers_is_not_answered_from_text_without_them():
    assert outputs(step("cat a.py", FILE), step("cat -n a.py", numbered(ROWS)))[1] == numbered(ROWS)


def test_a_document_needs_no_line_numbers_in_its_copy():
    write = step({"file_path": "plan.md", "content": FILE}, "Created.", tool="Write")
    sent = outputs(write, step({"file_path": "plan.md"}, numbered(ROWS), tool="Read"))
    assert sent[1].startswith("[lines 1-12 same as earlier `Write plan.md` call")


@pytest.mark.parametrize("command", ["cat a.py", "./report"])
def test_no_pointer_reaches_far_back(command):
    def last(gap):
        between = (step(f"ls {n}", "ok") for n in range(gap))
        return outputs(step("./show", FILE), *between, step(command, FILE))[-1]

    assert "same as" in last(39)
    assert last(40) == FILE


@pytest.mark.parametrize("changed", [f"{ROWS[6]}0", f"    {ROWS[6]}"])
def test_a_view_with_any_change_arrives_whole(changed):
    edited = "\n".join([*ROWS[:6], changed, *ROWS[7:]])
    assert outputs(step("cat a.py", FILE), step("cat a.py", edited))[1] == edited


def test_a_changed_line_of_a_log_stays_between_pointers():
    rows = source("file", 16).split("\n")
    edited = "\n".join([*rows[:6], "something new", *rows[7:]])
    assert outputs(step("./report", "\n".join(rows)), step("./report", edited))[1].split("\n") == [
        f"[6 lines same as earlier `./report` output, {FROM_THE_TOP}]",
        "something new",
        '[8 lines same as earlier `./report` output, from "the file total for row 7 is"]',
        rows[-1],
    ]


def test_no_pointer_stands_for_a_status_or_for_a_line_or_two():
    long_lines = f"{'a long line ' * 30}\n{'and another ' * 30}"
    assert outputs(*[step("./report", long_lines)] * 2) == [long_lines] * 2
    framed = f"<returncode>0</returncode>\n<output>\n{FILE}\n</output>"
    first, _, pointer, _, last = outputs(*[step("./report", framed)] * 2)[1].split("\n")
    assert (first, last) == ("<returncode>0</returncode>", "</output>")
    assert pointer.startswith("[11 lines same as")


def test_an_edits_confirmation_and_the_lines_at_its_seams_stay():
    done = "The file a.py has been edited. Here's the result of running `cat -n` on a snippet:"
    snippet = numbered([*ROWS[:6], "a new line", *ROWS[6:]])
    view = step({"command": "view", "path": "a.py"}, numbered(ROWS), tool="file_editor")
    edit = step({"command": "insert", "path": "a.py"}, f"{done}\n{snippet}", tool="file_editor")
    rows = outputs(view, edit)[1].split("\n")
    assert rows[0] == done
    assert "\n".join(snippet.split("\n")[5:8]) in "\n".join(rows)
    assert sum("same as" in row for row in rows) == 2


def test_error_lines_stay():
    log = f"{FILE}\nValueError: bad row\ndone"
    assert outputs(step("make", log), step("make", log))[1] == (
        f"[12 lines same as earlier `make` output, {FROM_THE_TOP}]\nValueError: bad row\ndone"
    )


def test_a_line_that_repeats_itself_is_counted():
    assert outputs(step("make", "waiting for the lock\n" * 30 + "done")) == [
        "waiting for the lock\n[the preceding line repeats 29 more times]\ndone"
    ]


def test_colour_codes_and_redrawn_progress_bars_go():
    noisy = "\x1b[32mok\x1b[0m\n10%\r50%\r100%\nwindows line\r\nend"
    assert outputs(step("make", noisy)) == ["ok\n100%\nwindows line\r\nend"]


def test_colours_that_tell_old_text_from_new_stay():
    diff = "Not equal: 5\x1b[31m2\x1b[0m\x1b[32m0\x1b[0m"
    assert outputs(step("go test", f"\x1b[31mFAIL\x1b[0m\n{diff}")) == [f"FAIL\n{diff}"]


def test_a_repeat_shorter_than_its_pointer_stays():
    assert outputs(step("ls", "a\nb\nc"), step("ls", "a\nb\nc")) == ["a\nb\nc"] * 2


def test_pact_leaves_output_alone():
    assert outputs(*[step("cat a.py", FILE)] * 2, policy="pact") == [FILE, FILE]


def test_a_repeat_of_a_call_that_a_pointer_answered_arrives_whole():
    first, second, third = outputs(*[step("cat a.py", FILE)] * 3)
    assert (first, third) == (FILE, FILE)
    assert second.startswith("[12 lines same as")


def test_a_read_after_a_failed_edit_arrives_whole():
    edit = step(
        {"command": "str_replace", "path": "a.py"},
        "No replacement was performed.",
        tool="file_editor",
    )
    reads = outputs(step("cat a.py", FILE), edit, step("head a.py", FILE), step("tail a.py", FILE))
    assert reads[2] == FILE
    assert reads[3].startswith("[12 lines same as")


def test_a_reread_of_folded_text_arrives_whole_though_a_copy_is_there():
    large = source("file", 40)
    steps = step("cat a.py", large), *builds(12), step("cat b.py", large), step("cat a.py", large)
    first, *_, copy, reread = outputs(*steps, policy={"keep_code_turns": 3, "cache_read_price": 1})
    assert first.startswith("[Folded 40 lines")
    assert (copy, reread) == (large, large)


def reminder(ending="Never push."):
    return (
        f"<system-reminder>\n{'Think before you change a file. ' * 8}{ending}\n</system-reminder>"
    )


SAME_NOTE = '[same system-reminder as earlier: "Think before you change a fi…"]'


def read(name, note):
    return step({"file_path": f"{name}.py"}, f"{view(name)}\n\n{note}\n", tool="Read")


def view(name):
    return numbered(source(name).split("\n"))


def test_a_long_note_that_the_harness_repeats_becomes_a_pointer():
    assert outputs(read("a", reminder()), read("b", reminder())) == [
        f"{view('a')}\n\n{reminder()}\n",
        f"{view('b')}\n\n{SAME_NOTE}\n",
    ]


def test_the_first_copy_of_a_note_outlasts_its_result():
    steps = read("a", reminder()), *builds(20), read("b", reminder())
    sent = outputs(*steps, policy={"extends": "max", "collapse_after_turns": 2})
    assert sent[0].startswith("[Folded ")
    assert reminder() in sent[0]
    assert SAME_NOTE in sent[-1]


def test_a_note_is_spelled_out_again_once_its_last_copy_is_far_back():
    sent = outputs(*(read(f"part{n}", reminder()) for n in range(45)))
    assert [at for at, text in enumerate(sent) if reminder() in text] == [0, 41]


@pytest.mark.parametrize(
    "steps",
    [
        [read(name, "<system-reminder>\nNever push.\n</system-reminder>") for name in "ab"],
        [read("a", reminder()), read("b", reminder("Push now.")), read("c", reminder())],
        [step(f"cat {name}.xml", f"{source(name)}\n{reminder()}") for name in "ab"],
    ],
    ids=["short", "starts like another", "may be the file's own text"],
)
def test_other_notes_stay(steps):
    assert outputs(*steps) == [result["content"] for _, result in steps]
