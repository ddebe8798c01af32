"""Tools, programs and languages that no profile lists."""

import json

import pytest

from tests.core.chat import MUSING, builds, run, send, source, step, user

WORDS = "\n".join(
    f"Point {n} is that each of the widgets must be handled alone." for n in range(90)
)


def is_sent(text, *steps, policy="max", task="Finish the ticket."):
    messages = run(*steps, *builds(60, 20))
    messages[1] = user(task)
    return json.dumps(text)[1:-1] in json.dumps(send(messages, policy).messages)


@pytest.mark.parametrize(
    ("tool", "arguments", "output"),
    [
        ("mcp__chat__wait_for_reply", {"thread": "1"}, WORDS),
        ("transfer", {}, WORDS),
        ("raise_flag", {"reason": "x"}, json.dumps({"text": WORDS, "by": "customer"})),
        ("mcp__codex__codex", {"prompt": "Review."}, source("a")),
        ("get_task_result", {"id": "1"}, source("a")),
        ("bash", {"command": "claude --model opus -p 'Review this.'"}, source("a")),
    ],
)
def test_what_may_be_someones_answer_stays_whole(tool, arguments, output):
    assert is_sent(output, step(arguments, output, tool=tool))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("browser_click", {"ref": "e1"}), ("lookup", {"query": "a"}), ("get", {"url": "http://a/b"})],
)
def test_a_page_is_no_answer(tool, arguments):
    assert not is_sent(WORDS, step(arguments, WORDS, tool=tool))


def test_a_tool_that_keeps_giving_sentences_serves_documents():
    texts = [WORDS.replace("widgets", f"widgets of lot {n}") for n in range(12)]
    steps = [step({"id": n}, text, tool="get_article") for n, text in enumerate(texts)]
    assert is_sent(texts[0], *steps)
    assert not is_sent(texts[-1], *steps)


@pytest.mark.parametrize("command", ["cat <AGENTS.md", "for f in .claude/rules/*; do cat $f; done"])
def test_rules_stay_however_the_shell_names_them(command):
    assert is_sent(WORDS, step(command, WORDS))


@pytest.mark.parametrize(
    ("task", "reading"),
    [
        ("Follow `Design Notes.md`.", step({"path": "Design Notes.md"}, WORDS, tool="read")),
        ("Follow spec.md.", step("cat SPEC.md", WORDS)),
        ("Do what SPEC says.", step("cat SPEC", WORDS)),
        ("Follow spec.pdf.", step("pdftotext spec.pdf -", WORDS)),
        ("See https://wiki.example/a", step("curl -s https://wiki.example/a", WORDS)),
        ("Fix #12.", step("gh issue view 12", WORDS)),
    ],
)
def test_a_named_document_stays_whatever_shows_it(task, reading):
    assert is_sent(WORDS, reading, task=task)
    assert not is_sent(WORDS, reading)


@pytest.mark.parametrize("policy", ["balanced", "max"])
@pytest.mark.parametrize(
    "line", ["make: *** [all] Error 2", "CONFLICT (content): Merge conflict in a.py", "Killed"]
)
def test_a_failure_stays_when_no_exit_code_says_so(policy, line):
    assert is_sent(line, step("./go", f"{WORDS}\n{line}\n{source('a')}"), policy=policy)


def test_the_log_keeps_the_one_line_that_is_not_routine():
    output = f"{source('a')}\nYour code is 482 113\n{source('a')}"
    assert is_sent("482 113", step("./enrol", output))


@pytest.mark.parametrize(
    "said",
    [
        "La causa es que el índice empieza en uno. Ahora reviso los archivos. " * 5,
        "索引从一开始。" * 40,
    ],
)
def test_prose_in_another_language_is_not_cut(said):
    first, second = send(run(step("ls", "a.py", said), step("ls .", "a.py", MUSING))).replies
    assert first == said
    assert len(second) < len(MUSING)


@pytest.mark.parametrize("end", ["", "/", ".", "/)", "?x="])
def test_a_link_stays_however_it_ends(end):
    link = f"https://preview.example/quiet-otter{end}"
    rows = source("a").splitlines()
    output = "\n".join([*rows[:30], f"See {link}", *rows[30:]])
    publishing = step({"command": "./publish"}, output, tool="bash")
    assert not is_sent(output, publishing)
    assert is_sent(link, publishing)
