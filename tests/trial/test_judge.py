"""What counts as looking again, as invalid, and as the same action."""

import json

import pytest

from pact_proxy.core.turns import Call, Entry, Reply, Turn
from pact_proxy.trial.history import tools_for
from pact_proxy.trial.judge import Judge

LINES = ["def total(cups):", *(f"    tax_{n} = cups * {n}" for n in range(40)), "    return tax_1"]
SOURCE = "\n".join(LINES)
NUMBERED = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(LINES, 1))
GOOD, BAD = "    tax_7 = cups * 7\n    tax_8 = cups * 8", "    tax_7 = cups * 70"


def call(name, **arguments):
    return Reply(calls=(Call("id", name, json.dumps(arguments)),))


def bash(command, **more):
    return call("Bash", command=command, **more)


def edit(old, new="x = 1", path="/app/cafe.py"):
    return call("Edit", file_path=path, old_string=old, new_string=new)


VIEW = call("Read", file_path="/app/cafe.py"), NUMBERED


def judged(reply, *history, prompt="You are Claude Code.", tools=""):
    uses_tools = any(earlier.calls for earlier, _ in history)
    judge = Judge(Turn(None, (Entry("system", prompt),)), uses_tools, ())
    for earlier, output in history:
        entry = Entry("result", output, "id") if earlier.calls else Entry("user", output)
        judge.follow(Turn(earlier, (entry,)))
    known = [*bash("").calls, *edit("").calls, *(c for r, _ in history for c in r.calls)]
    return judge.judge(reply, tools_for(tools, known), None)


@pytest.mark.parametrize(
    ("reply", "again"),
    [
        (VIEW[0], True),
        (call("Read", file_path="/app/cafe.py", offset=10, limit=5), True),
        (bash("cd /app && sed -n 3,9p cafe.py"), True),
        (bash("grep -n tax cafe.py"), True),
        (bash("pytest", description="Once more"), True),
        (call("mcp__pact__pact_recall", id="ab12"), True),
        (call("Read", file_path="/app/cafe.py", offset=42, limit=50), False),
        (bash("cat other_cafe.py"), False),
        (bash("grep -rn tax /app"), False),
        (edit(GOOD), False),
    ],
)
def test_looking_again(reply, again):
    assert bool(judged(reply, VIEW, (bash("pytest"), "1 failed")).looks_again) == again


def test_after_an_edit_a_test_is_no_second_look_but_a_search_is():
    test, search = bash("pytest"), bash("grep -rn vat /app")
    history = (test, "1 failed"), (search, "tea.py:1:vat = 1"), (edit(GOOD), "It has been updated.")
    assert not judged(test, VIEW, *history).looks_again
    assert judged(search, VIEW, *history).looks_again


def test_a_repeated_call_of_an_unknown_tool_looks_again():
    history = [(call("get_order", id=number), f"Order {number} is late.") for number in (1, 2)]
    assert judged(call("get_order", id=1), *history).looks_again
    assert not judged(call("get_order", id=3), *history).looks_again


@pytest.mark.parametrize(
    ("old", "since", "invalid"),
    [
        (GOOD, [], False),
        ("cups * 7", [], False),
        (BAD, [], True),
        (GOOD.replace("    ", ""), [], True),
        (GOOD, [(edit(GOOD), "It has been updated.")], True),
        ("x = 1", [(edit(GOOD), "It has been updated.")], False),
        (GOOD, [(edit(GOOD), "<tool_use_error>No.</tool_use_error>")], False),
        (GOOD, [(VIEW[0], NUMBERED.replace("tax_7", "vat"))], True),
        (GOOD, [(VIEW[0], "File unchanged since last read.")], False),
        (BAD, [(bash("sed -i 's/7$/70/' cafe.py"), "")], False),
        (BAD, [(bash("grep -rn 70 ."), f"cafe.py:9:{BAD}")], False),
        (BAD, [(bash("cat tea.py"), BAD)], True),
    ],
)
def test_an_edit_must_fit_the_file_as_last_seen(old, since, invalid):
    assert ("as last seen" in judged(edit(old), VIEW, *since).invalid) == invalid


def patch(old):
    removed = "".join(f"-{line}\n" for line in old.split("\n"))
    return f"*** Begin Patch\n*** Update File: cafe.py\n@@\n{removed}+x = 1\n*** End Patch"


def block(old, mark="<<<<<<<", end=">>>>>>>"):
    return f"{mark} SEARCH\n{old}\n=======\nx = 1\n{end} REPLACE"


def in_code(old):
    return call("exec", input=f"await tools.apply_patch({json.dumps(patch(old))})")


FORMS = {
    "patch": ("", VIEW, lambda old: call("apply_patch", input=patch(old))),
    "patch in code": ("", VIEW, in_code),
    "aider": (
        "Use a *SEARCH/REPLACE block*.",
        (Reply("Add the file."), f"cafe.py\n```\n{SOURCE}\n```"),
        lambda old: Reply(f"So:\n\ncafe.py\n```python\n{block(old)}\n```"),
    ),
    "xml": (
        "You are Cline. <read_file>\n<path>a</path>\n</read_file>",
        (Reply("<read_file><path>cafe.py</path></read_file>"), f"[read_file] Result:\n{SOURCE}"),
        lambda old: Reply(
            "<replace_in_file>\n<path>cafe.py</path>\n"
            f"<diff>\n{block(old, '-------', '+++++++')}\n</diff>\n</replace_in_file>"
        ),
    ),
    "function": (
        "You are OpenHands. <function=name></function>",
        (Reply("<function=terminal><parameter=command>cat cafe.py</parameter></function>"), SOURCE),
        lambda old: Reply(
            "<function=file_editor><parameter=command>str_replace</parameter>"
            f"<parameter=path>cafe.py</parameter><parameter=old_str>{old}</parameter></function>"
        ),
    ),
    "fence": (
        "SETTING: You are an autonomous programmer. Give exactly one bash code block.",
        (Reply("```\ncat cafe.py\n```"), SOURCE),
        lambda old: Reply(f"```\nstr_replace_editor str_replace cafe.py --old_str '{old}'\n```"),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_edits_in_every_form(form):
    prompt, view, edit_of = FORMS[form]
    tools = json.dumps([{"name": name} for name in ("apply_patch", "exec")])
    good, bad = (judged(edit_of(old), view, prompt=prompt, tools=tools) for old in (GOOD, BAD))
    assert good.invalid == ""
    assert "cafe.py as last seen" in bad.invalid
    assert good.does != bad.does


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (call("Deploy", to="prod"), "there is no tool"),
        (Reply(calls=(Call("id", "Bash", '{"command": "ls'),)), "not a JSON object"),
        (call("Bash"), "has no arguments"),
        (call("Wait"), "'seconds' is a required property"),
        (Reply('<tool_call>{"name": "Bash"'), "cannot be parsed"),
        (Reply(" "), "empty"),
        (Reply("It is fixed."), ""),
        (call("Wait", seconds=1), ""),
    ],
)
def test_malformed_calls(reply, fault):
    tools = json.dumps([{"name": "Wait", "input_schema": {"required": ["seconds"]}}])
    found = judged(reply, VIEW, tools=tools).invalid
    assert fault in found
    assert bool(found) == bool(fault)


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("fence", "```\nls"),
        ("xml", "<read_file><path>cafe.py"),
        ("function", "<function=deploy></function>"),
        ("aider", "cafe.py\n<<<<<<< SEARCH\nx"),
    ],
)
def test_malformed_actions_in_text(form, text):
    prompt, view, _ = FORMS[form]
    assert judged(Reply(text), view, prompt=prompt).invalid


def test_agreement_is_of_actions_and_not_of_words():
    def does(reply):
        return judged(reply, VIEW).does

    assert does(bash("ls  -a", description="List")._replace(text="Next.")) == does(bash("ls -a"))
    assert does(Reply("Done.")) == does(Reply("Finished.")) != does(bash("ls"))
    assert does(edit(GOOD, "x = 1")) != does(edit(GOOD, "x = 2"))
