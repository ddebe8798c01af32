"""One pass over a conversation. Each step sees only its own turn and earlier ones, so every
decision lands where it landed in the last request, on any replica, with no stored state."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from pact_proxy.core.agents.recogniser import Recogniser
from pact_proxy.core.draft import Draft, HandedOver, Setting, Step
from pact_proxy.core.facts import Style
from pact_proxy.core.policy import overridden
from pact_proxy.core.rereads import RereadCounter, Rereads
from pact_proxy.core.sent import SentTurn
from pact_proxy.core.steps import STEPS
from pact_proxy.core.steps.ask import INSTRUCTION
from pact_proxy.core.turns import Form, Turn
from pact_proxy.models import tokens
from pact_proxy.models.profile import room_in


class Sizes(NamedTuple):
    before: int = 0
    after: int = 0


class Tally(NamedTuple):
    """Counts over the whole conversation, for the ledger."""

    repeated_actions: int = 0
    failed_actions: int = 0
    block_tokens: int = 0  # in the history only because we asked for them


class Layout(NamedTuple):
    """Where a request's tokens lie, for the ledger. Under `observe`, as they would lie."""

    ends: Sequence[Sizes] = ()  # the tokens up to the end of each turn
    same_turns: int = 0  # at its start, that the request before sent alike
    cached_turns: int = 0  # of those, that were the whole of an earlier request
    outputs: Sizes = Sizes()
    thinking: Sizes = Sizes()


class Compaction(NamedTuple):
    turns: list[Turn]  # as the loop first saw them, so that to hold them costs no memory
    forms: list[Form]  # one for each turn
    sizes: Sizes
    previous_sizes: Sizes  # of the request one turn earlier
    folded_now: bool  # this request changes text that the previous one sent
    instruction: str  # empty unless the model is asked for a block
    style: Style
    skipped: tuple[str, ...]
    records: list[str]
    tally: Tally
    rereads: Rereads = Rereads()
    would_save: int = 0  # tokens, under `observe`
    may_mark: bool = False  # if the request has no cache marker, it is worth some
    hand_overs: tuple[HandedOver, ...] = ()  # all that it holds, oldest first
    layout: Layout = Layout()

    @property
    def handed_over_now(self) -> HandedOver | None:
        """The one that this request made. `folded_now` is true of it as well."""
        return next((h for h in self.hand_overs[-1:] if h.turn == len(self.turns) - 1), None)

    @property
    def drops_thinking(self) -> bool:
        """Whether signed reasoning that the agent sent is left out."""
        return any(made.drops_thinking for made in self.hand_overs)


class Loop:
    def __init__(self, setting: Setting, opening: Turn, steps: Sequence[type[Step]] = STEPS):
        setting = setting._replace(profile=overridden(setting.profile, setting.policy))
        self.turns: list[Turn] = []
        self._setting = setting
        self._recogniser = Recogniser(opening, bool(setting.tools), setting.agents)
        self._draft = Draft(setting)
        self._steps = [
            step(setting, self._draft)
            for step in steps
            if setting.in_channel or not step.needs_channel
        ]
        self._before = self._draft.total
        self._sizes = self._previous_sizes = Sizes()
        self._instruction = ""
        self._signatures: set[str] = set()
        self._tally = Tally()
        self._rereads = RereadCounter()

    def advance(self, turn: Turn) -> None:
        newest = self._draft.append(self._recogniser.facts(len(self.turns), turn))
        self.turns.append(turn)
        self._rereads.add(newest)
        for step in self._steps:
            for edit in step.edits(newest):
                self._draft.apply(edit)
        self._count(newest)

    def result(self) -> Compaction:
        draft, setting = self._draft, self._setting
        style, skipped = draft.turns[-1].facts.style, list(draft.skipped)
        if not style.acts and not setting.in_channel:
            skipped.append("unknown-grammar" if style.unknown else "plain-chat")
        elif setting.policy.fold == "when-it-pays" and setting.profile.rules.binds_thinking:
            skipped.append("thinking-bound")
        room = room_in(setting.profile, setting.max_tokens)
        if room and draft.total > room:
            skipped.append("over-window")
        return Compaction(
            list(self.turns),
            list(draft.forms),
            self._sizes,
            self._previous_sizes,
            draft.broke_cache,
            self._instruction,
            style,
            tuple(dict.fromkeys(skipped)),
            [turn.record or "" for turn in draft.turns],
            self._tally,
            self._rereads.newest,
            hand_overs=draft.hand_overs,
            layout=self._layout(),
        )

    def _layout(self) -> Layout:
        draft, turns = self._draft, self._draft.turns
        tools, kept = draft.total - sum(draft.sizes), [t for t in turns if not t.collapsed]
        before = accumulate((turn.original_size for turn in turns), initial=tools)
        return Layout(
            list(map(Sizes, before, accumulate(draft.sizes, initial=tools)))[1:],
            draft.same_turns,
            next((at for at in range(len(turns) - 1, 0, -1) if draft.was_an_end(at - 1)), 0),
            Sizes(
                sum(output.full_size for turn in turns for output in turn.outputs),
                sum(output.size for turn in kept for output in turn.outputs),
            ),
            Sizes(
                sum(turn.thinking_size for turn in turns),
                sum(turn.thinking_size for turn in kept if not turn.drop_thinking),
            ),
        )

    def _count(self, newest: SentTurn) -> None:
        repeats, failures, block_tokens = self._tally
        facts = newest.facts
        for result in facts.results:
            repeats += result.action.signature in self._signatures
            failures += result.ending == "badly"
            self._signatures.add(result.action.signature)
        if self._instruction and facts.parts and newest.record is not None:
            block_tokens += tokens.count(facts.parts.block)
        if INSTRUCTION in newest.notes:
            _, self._instruction, _ = newest.notes[INSTRUCTION]
        self._tally = Tally(repeats, failures, block_tokens)
        self._before += newest.original_size
        self._previous_sizes, self._sizes = self._sizes, Sizes(self._before, self._draft.total)
