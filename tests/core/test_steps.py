"""A step is one class in a list."""

from pact_proxy.core.draft import Setting, Step
from pact_proxy.core.edits import Fold
from pact_proxy.core.loop import Loop
from pact_proxy.core.policy import PRESETS
from pact_proxy.core.steps import STEPS
from pact_proxy.dialects import CHAT
from pact_proxy.models.profile import ModelProfile
from tests.core.chat import TOOLS, run, source, step


class ForgetAfterEdit(Step):
    def edits(self, newest):
        if any(action.does.effect == "edits" for action in newest.facts.actions):
            yield Fold({self.draft.turns[1].outputs[0]: "[Out of date.]"})


def test_a_new_step_needs_no_change_to_the_core_and_leaves_no_pointer_dangling():
    file = source("file")
    steps = step("cat a.py", file), step("cat b.py", file), step("touch a.py", "")
    body = {"messages": run(*steps), "tools": TOOLS}
    reading = CHAT.read(body)
    turns = reading.request.turns
    setting = Setting(PRESETS["append-only"], ModelProfile(), reading.request.tools)
    loop = Loop(setting, turns[0], (*STEPS, ForgetAfterEdit))
    for turn in turns[:-1]:
        loop.advance(turn)
    assert "same as" in loop.result().forms[2].entries[0][1]

    loop.advance(turns[-1])

    sent = CHAT.write(body, reading, loop.result().forms)["messages"]
    assert [message["content"] for message in sent[3::2]] == ["[Out of date.]", file, ""]
    assert loop.result().folded_now
