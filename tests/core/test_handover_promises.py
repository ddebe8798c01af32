"""The promises hold across hand-overs, in generated runs with people, pauses and each dialect."""

import random
import re
from functools import cache
from typing import NamedTuple

import pytest

from pact_proxy.core.compactor import Compactor
from pact_proxy.core.loop import Compaction
from pact_proxy.core.policy import PRESETS
from pact_proxy.core.steps import handover
from pact_proxy.dialects import DIALECTS
from pact_proxy.models.profile import profile_of
from tests.core.chat import source
from tests.core.promises import wire
from tests.core.promises.pointers import assert_expands
from tests.core.promises.scripts import KINDS, REMINDER, RULES, Act, Move, Script, Step, steps_of
from tests.support.provider import prompt, rules
from tests.support.provider.exchange import Received

MODELS = ("claude-opus-5-5", "gpt-6.2-sol")  # with bound thinking, and without
WORDS = ("", "Next step.", "The bug is in the loop. So I go on.")
LOG = re.compile(r"\n\n<earlier_turns>\n(.*)\n</earlier_turns>", re.DOTALL)
GAP = re.compile(r"\(Next came your turn .*?(?: and (\d+) more)?, which you can still see\.\)")
TERMS = handover.Terms(900, 200, 100, 600, 2500, 4000, 0.5)


class Sent(NamedTuple):
    body: dict
    result: Compaction
    before: list[wire.Seen]
    after: list[wire.Seen]


@pytest.fixture(autouse=True)
def small_terms(monkeypatch):
    monkeypatch.setattr(handover, "CAREFUL", TERMS)


def send(steps, pauses, dialect, model, compactor=None):
    body = wire.body_of(steps, dialect, text_actions=False)
    reading = DIALECTS[dialect].read(body)
    turns = [t._replace(lapsed=at in pauses) for at, t in enumerate(reading.request.turns)]
    policy = PRESETS["balanced"].model_copy(update={"summary": "never"})
    request, profile = reading.request._replace(turns=turns), profile_of(model, {})
    result = (compactor or Compactor()).compact(request, policy, profile._replace(cache_read=0.05))
    sent = body | DIALECTS[dialect].write(body, reading, result.forms)
    return Sent(sent, result, wire.read(body), wire.read(sent))


class Day:
    def __init__(self, dialect, model, seed):
        self.dialect, self.model = dialect, model
        draw = random.Random(f"{dialect} {model} {seed}")
        kinds = [kind for _ in range(3) for kind in (*draw.choices(KINDS, k=11), "reply")]
        share = 1 if dialect == "gemini" else 0.7  # which signs every call
        moves = [
            Move(k, draw.randrange(2), draw.choice(WORDS), draw.random() < share) for k in kinds
        ]
        self.steps = steps_of(Script(tuple(moves), False, model))
        self.pauses = {at for at in range(len(moves) + 1) if draw.random() < 0.5 or not at % 12}
        warm, ends = Compactor(), range(len(moves) + 1)
        self.requests = [send(self.steps[:end], self.pauses, dialect, model, warm) for end in ends]
        self.hand_overs = [request for request in self.requests if request.result.handed_over_now]

    def faults(self, request):
        """What the provider would refuse."""
        issued = {
            f"call_{number}_{at}": step.reasoning
            for number, step in enumerate(self.steps, 1)
            for at in range(len(step.acts))
        }
        received = Received("/", {}, request.body | {"model": self.model})
        check = getattr(rules, f"{self.dialect}_faults")
        return list(check(received, prompt.blocks_of(request.body), issued))


_day = cache(Day)


@pytest.fixture(
    params=[(dialect, model, seed) for dialect in DIALECTS for model in MODELS for seed in (1, 2)],
    ids=str,
)
def day(request):
    return _day(*request.param)


def test_any_replica_makes_the_same_hand_overs(day):
    assert len(day.hand_overs) >= 2
    assert send(day.steps, day.pauses, day.dialect, day.model).body == day.requests[-1].body


def test_the_provider_takes_each_request_even_if_marks_come_and_go(day):
    other_marks = set(range(len(day.steps))) - day.pauses
    for request in [*day.hand_overs, send(day.steps, other_marks, day.dialect, day.model)]:
        assert day.faults(request) == []


def test_thinking_is_sent_only_where_it_is_valid_and_always_inside_its_tool_loop(day):
    def prefix(turns):
        return [turn._replace(signed=[]) for turn in turns]

    for end, request in enumerate(day.requests):
        start = max((n for n in range(1, end + 1) if not day.steps[n - 1].acts), default=0)
        for at, turn in enumerate(request.after):
            if turn.number > start:
                original = request.before[turn.number]
                assert (turn.signed, turn.calls) == (original.signed, original.calls)
            if turn.signed and day.model == MODELS[0]:
                assert prefix(request.after[:at]) == prefix(day.requests[turn.number - 1].after)


def test_people_replies_and_rules_stay(day):
    for request in day.hand_overs:
        sent = {turn.number: turn for turn in request.after}
        for turn, step in zip(request.before[1:], day.steps, strict=False):
            assert not step.person or sent[turn.number].given[-1][1] == step.person
            assert step.acts or sent[turn.number].said == turn.said
        for text in (RULES, REMINDER):
            before, after = (
                any(text in given for turn in turns for _, given in turn.given)
                for turns in (request.before, request.after)
            )
            assert before == after


def test_every_pointer_still_has_its_one_target(day):
    for request in day.hand_overs:
        for end, turn in enumerate(request.after[1:], 2):
            for at, act in enumerate(day.steps[turn.number - 1].acts):
                text = LOG.sub("", turn.given[at][1]).partition("\n<earlier_call>")[0]
                if not text.startswith(("[Old result removed", "[Folded ")):
                    assert_expands(text, act.output, request.after[:end], at)


def test_a_log_is_in_nobodys_voice_but_a_tools(day):
    for request in day.hand_overs:
        for turn in request.after:
            step = day.steps[turn.number - 1]
            own = f"{step.prose} {step.reasoning}"
            assert all(part in own for said in turn.said for part in re.split(r"(?<=\.)\s", said))
            assert all(who.startswith("call_") for who, text in turn.given if LOG.search(text))


def parts_of_logs(turns):
    """Each part of a log, with the place of the turn after which it says that its calls came."""
    for host, turn in enumerate(turns):
        log = "".join(found[1] for _, text in turn.given if (found := LOG.search(text)))
        before, _, after = log.rpartition("(At this point you made the call")
        for pieces, at, way in (GAP.split(before)[::-1], host - 1, -1), (GAP.split(after), host, 1):
            for more, part in zip([-1, *pieces[1::2]], pieces[::2], strict=True):
                at += way * (1 + int(more or 0))
                if part:
                    yield at, part


def test_a_log_is_true_of_the_turns_around_it_and_none_goes_untold(day):
    turns = day.hand_overs[-1].after
    numbers, told = [turn.number for turn in turns], 0
    for at, log in parts_of_logs(turns):
        acts = [act for step in day.steps[numbers[at] : numbers[at + 1] - 1] for act in step.acts]
        for head, rest in re.findall(r"^- (.*)((?:\n  .*)*)", log, re.MULTILINE):
            meant = [a for a in acts if a.tool in head or a.command.split("\n")[0] in rest]
            for quote in re.findall(r"^  (?:earlier )?> (.*)", rest, re.MULTILINE):
                assert any(quote.rstrip("…") in act.output for act in meant)
            assert ("fail" in head) in {bool(re.search("1 failed|ERROR", a.output)) for a in meant}
            told += int((re.findall(r"(\d+) times", head) or [1])[0])
    told += sum(len(turn.calls) for turn in turns) + str(turns).count("<earlier_call>")
    assert told == sum(len(step.acts) for step in day.steps[: numbers[-1]])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("every", [2, 5, 1000])
def test_an_agent_that_needs_outputs_side_by_side_asks_at_most_twice_for_each(model, every):
    """A person says "go on" after a pause, every few turns."""
    files = {f"cat part{n}.py": source(f"part {n}", 50) for n in range(16)}
    steps, asked, warm = [], [], Compactor()
    while True:
        pauses = set(range(len(steps) + 1))
        sent = send(steps, pauses, "chat", model, warm)
        seen = "\n".join(text for turn in sent.after for _, text in turn.given)
        if not (missing := [command for command, text in files.items() if text not in seen]):
            break
        asked.append(missing[0])
        assert asked.count(missing[0]) <= 2
        steps.append(Step("", "", (Act("bash", missing[0], files[missing[0]]),), ""))
        if len(asked) % every == 0:
            steps.append(Step("I am still reading.", "", (), "Go on."))
    assert bool(sent.result.hand_overs) == (every < 1000 or model != MODELS[0])
