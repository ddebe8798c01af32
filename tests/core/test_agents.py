"""Calls and results give the right facts, for each agent and for one with no profile."""

import json

import pytest

from pact_proxy import compact
from pact_proxy.core.agents.profile import built_in
from pact_proxy.core.agents.recogniser import Recogniser
from pact_proxy.core.turns import Call, Entry, Reply, Turn
from tests.core.chat import TOOLS, assistant, builds, run, send, source, step, user


def result_of(tool, arguments, output="", prompt="You are an agent."):
    opening = Turn(None, (Entry("system", prompt), Entry("user", "Go.")))
    given = arguments if isinstance(arguments, str) else json.dumps(arguments)
    turn = Turn(Reply("", (Call("1", tool, given),)), (Entry("result", output, "1"),))
    return Recogniser(opening, True, ()).facts(1, turn).results[0]


def script(code):
    return f"const r = await {code};\ntext(r.output);"


VIEWS = {
    "claude-code": ("Read", {"file_path": "a.py", "offset": 5, "limit": 3}),
    "codex": ("exec", script("tools.exec_command({cmd: \"sed -n '5,7p' a.py\"})")),
    "opencode": ("read", {"filePath": "a.py", "offset": 5, "limit": 3}),
    "gemini-cli": ("read_file", {"file_path": "a.py", "start_line": 5, "end_line": 7}),
    "qwen-code": ("read_file", {"file_path": "a.py", "offset": 5, "limit": 3}),
    "cline": ("read_files", {"files": [{"path": "a.py", "start_line": 5, "end_line": 7}]}),
    "roo": ("read_file", {"path": "a.py", "line_range": "5-7"}),
    "hermes": ("read_file", {"path": "a.py", "offset": 5, "limit": 3}),
    "openhands": ("file_editor", {"command": "view", "path": "a.py", "view_range": [5, 7]}),
    "swe-agent": ("str_replace_editor", {"command": "view", "path": "a.py", "view_range": [5, 7]}),
    "mini-swe-agent": ("bash", {"command": "sed -n 5,7p a.py"}),
    "generic": ("mcp__fs__readTextFile", {"target": {"path": ".\\a.py", "start": 5, "end": 7}}),
}


@pytest.mark.parametrize(
    "profile", [p for p in built_in() if p.name != "aider"], ids=lambda p: p.name
)
@pytest.mark.parametrize("has_prompt", [True, False])
def test_each_agents_view_is_recognised_with_or_without_its_prompt(profile, has_prompt):
    prompt = "".join(profile.prompt[:has_prompt])
    does = result_of(*VIEWS[profile.name], prompt=prompt).action.does
    assert (does.effect, does.kind, does.shows) == ("reads", "source", (("a.py", 5, 7),))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("exec", script('tools.exec_command({cmd: "ls && ./deploy"})')),
        ("exec", script("tools.exec_command({cmd: `cat ${name}`})")),
        ("exec", script('tools.exec_command({cmd: "ls", ...more})')),
        ("exec", script('tools.exec_command({cmd: "ls"})') + "await tools['deploy']();"),
        ("exec", script('tools.exec_command({cmd: "ls"})') + "await fetch('/deploy');"),
        ("run_commands", {"commands": ["ls", "./deploy"]}),
        ("terminal", {"command": "ls", "is_input": True}),
        ("run_sql", {"command": "cat a.py"}),
        ("get_or_create_file", {"path": "a.py"}),
        ("read_and_delete", {"path": "a.py"}),
        ("read_file", {"path": "a.py", "delete_after": True}),
        ("read_queue", {"name": "jobs"}),
        ("search_replace", {"path": "a.py", "pattern": "a"}),
        ("web_fetch", {"url": "https://shop.example/refunds", "method": "POST"}),
    ],
)
def test_what_only_looks_like_a_read_is_not_one(tool, arguments):
    assert result_of(tool, arguments).action.does.effect != "reads"


@pytest.mark.parametrize(
    ("output", "ending", "code"),
    [
        ("<returncode>0</returncode>\n<output>\nok\n</output>", "well", 0),
        ("done\n[Command finished with exit code 0]", "well", 0),
        ('{"output": "ok", "metadata": {"exit_code": 0}}', "well", 0),
        ('[{"result": "ok", "success": true}]', "well", None),
        ("Exit code 2\nno", "badly", 2),
        ("Output: no\nExit Code: 2\nProcess Group PGID: 7", "badly", 2),
        ("Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nno", "badly", 2),
        ("Command failed with exit code 2.\nno", "badly", 2),
        ("no\n[exit 2]", "badly", 2),
        ("no\nmake: *** [all] stopped, exit status 2", "badly", None),
        ('{"stdout": "", "exitCode": 2}', "badly", 2),
        ('{"result": {"returnCode": "2"}}', "badly", 2),
        ('{"isError": true, "content": []}', "badly", None),
        ('{"status": "error"}', "badly", None),
        ('{"ok": false}', "badly", None),
        ("Error: no such ticket", "badly", None),
        ("Script failed\nWall time 0.1 seconds", "badly", None),
        ("<returncode>0</returncode>\n=== 1 failed, 8 passed ===", "badly", 0),
        ("Script completed\nWall time 0.1 seconds\nOutput:\n", "unknown", None),
        ("worker 3 exited with code 0", "unknown", None),
        ("the script ends in\nexit 0", "unknown", None),
        ('{"output": "ok", "error": null}', "unknown", None),
    ],
)
def test_how_a_call_ended(output, ending, code):
    result = result_of("launch", {"job": "nightly"}, output)
    assert (result.ending, result.exit_code) == (ending, code)


def test_a_files_own_words_are_no_ending():
    assert result_of("bash", {"command": "cat a.json"}, '{"error": "x"}').ending == "unknown"
    assert result_of("bash", {"command": "cat a.sh"}, "test -f a ||\nexit 1").ending == "unknown"


@pytest.mark.parametrize(
    ("output", "ending"),
    [
        ("docs/a.md:62:Stop with exit code 3.", "unknown"),
        ("47:Stop with exit code 3.", "unknown"),
        ("error.go:12:return stop", "unknown"),
        ("D:\\shop\\a.go:78:stop()\nD:\\shop\\a.go-79-exitcode = 666", "unknown"),
        ("a.go:78:stop()\nThe search ended with exit code 2, early", "badly"),
        ("Error: no such folder", "badly"),
    ],
)
def test_a_searchs_hits_are_no_ending(output, ending):
    assert result_of("bash", {"command": "grep -rn -A1 -i stop ."}, output).ending == ending


XML_PROMPT = "Act so:\n<execute_command>\n<command>a line</command>\n</execute_command>"
LONG = "There is much to say about this. " * 10
XML_CALLS = [
    "<execute_command>\n<command>make</command>\n<cwd>src</cwd>\n</execute_command>",
    "<read_file>\n<args>\n<file><path>a.py</path></file>\n</args>\n</read_file>",
    "<write_to_file>\n<path>a.html</path>\n<content>\n<command>x</command>\n</content>\n",
    "<tool_call>\n<function=bash>\n<parameter=command>ls</parameter>\n</function>\n</tool_call>",
]


@pytest.mark.parametrize("call", XML_CALLS)
@pytest.mark.parametrize("prompt", [XML_PROMPT, "Call <function=name></function>."])
def test_an_xml_call_is_never_cut_to_an_inner_tag(prompt, call):
    turn = [assistant(f"{LONG}I act.\n\n{call}"), user("[a_tool] Result:\ndone")]
    assert send(run(turn, prompt=prompt), tools=None).replies[0].endswith(call)


@pytest.mark.parametrize("prompt", [XML_PROMPT, ""])
def test_clines_output_folds_and_a_persons_reply_to_its_report_does_not(prompt):
    def command(n):
        call = f"<execute_command>\n<command>make part{n}</command>\n</execute_command>"
        heading = f"[execute_command for 'make part{n}'] Result:"
        return [assistant(call), user(heading), user(source(f"part {n}", 80))]

    report = f"{LONG}\n<attempt_completion>\n<result>Done.</result>\n</attempt_completion>"
    feedback = [assistant(report), user(source("feedback", 80))]
    sent = send(run(command(0), feedback, *map(command, range(1, 6)), prompt=prompt), tools=None)
    assert sent.messages[4]["content"].startswith("[Folded 80 lines")
    assert sent.messages[5:7] == feedback


def test_aiders_command_output_folds_and_its_users_words_do_not():
    def told(text):
        return [assistant("Ok."), user(text)]

    outputs = [f"Output from make part{n}\n{source(f'part {n}', 80)}" for n in range(6)]
    prompt = "Act as an expert software developer. Edit with a *SEARCH/REPLACE block*."
    messages = run(told(source("wish", 80)), *map(told, outputs), prompt=prompt)
    sent = send(messages, tools=None).messages
    assert sent[3] == messages[3]
    assert sent[5]["content"].startswith("[Folded 81 lines")


def test_a_user_adds_an_agent_in_a_file(tmp_path):
    (profiles := tmp_path / "agents.yaml").write_text(
        "mine:\n"
        "  tools:\n"
        "    peek: {effect: reads, kind: search}\n"
        "    inbox: {speaker: person}\n"
        "  rules: [house-*.txt]\n"
    )
    texts = [source(name, 200) for name in ("hits", "mail", "rules")]
    messages = run(
        step({"what": "total"}, texts[0], tool="peek"),
        step({"box": 1}, texts[1], tool="inbox"),
        step({"what": "docs/house-style.txt"}, texts[2], tool="peek"),
        *builds(6),
    )

    def outputs(**fields):
        return [m["content"] for m in compact(messages, TOOLS, "max", **fields).messages[3:9:2]]

    assert all(text.startswith("[Folded") and "rerun" not in text for text in outputs())
    hits, *kept = outputs(agents=profiles)
    assert "rerun to see" in hits
    assert kept == texts[1:]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mine:\n  tools:\n    peek: {effect: looks}\n", "tools.peek.effect"),
        ("mine:\n  tool: {}\n", "tool: Extra inputs"),
        ("- peek\n", "expected agents' names"),
        ("mine: {}\nmine: {}\n", "line 2"),
    ],
)
def test_a_faulty_profile_is_refused_with_the_cause(tmp_path, text, cause):
    (profiles := tmp_path / "agents.yaml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        compact(run(), agents=profiles)
