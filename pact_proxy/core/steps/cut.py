"""Cuts a reply to its record plus its action."""

import re
from collections.abc import Iterator

from pact_proxy.core import prose
from pact_proxy.core.draft import Setting, Step, View
from pact_proxy.core.edits import Edit, Rewrite, Skip
from pact_proxy.core.facts import Style
from pact_proxy.core.names import Seen
from pact_proxy.core.record import Parts, record_of, take_apart, without_label
from pact_proxy.core.sent import SentTurn
from pact_proxy.core.turns import Reply

SHORT = 240  # characters of prose that stay whole
MAX_QUESTION = 600  # characters; a longer task with a question mark is a ticket

_QUESTION_MARK = re.compile(r"[?\uff1f\u061f\u037e\u055e\u1367]")


class Cut(Step):
    def __init__(self, setting: Setting, draft: View) -> None:
        super().__init__(setting, draft)
        self._keep_reasoning = self.policy.keep_reasoning or setting.profile.rules.needs_reasoning
        self._seen = Seen()
        self._has_company = False
        self._is_awaited = False  # a person has spoken, and the model has said nothing since

    def edits(self, newest: SentTurn) -> Iterator[Edit]:
        facts = newest.facts
        has_joined = bool(facts.person) and (facts.index > 0 or _asks(facts.person))
        self._has_company |= has_joined and not facts.style.grammar
        reply, parts, style = facts.turn.reply, facts.parts, facts.style
        if reply and parts:
            if reply.sealed:
                yield Skip("unknown-block")
            elif facts.actions or (self.setting.in_channel and style == Style()):
                if self._keep_reasoning and (reply.reasoning or parts.thinking):
                    yield Skip("reasoning-kept")
                self._seen.add(*(action.body for action in facts.actions))
                yield self._rewrite(newest, reply, parts)
            elif style.grammar and style.grammar.answered_by_output:
                yield Skip("unknown-grammar")
        self._is_awaited = bool(facts.person) or (self._is_awaited and not (parts and parts.prose))
        self._seen.add(newest.text, *(entry.text for entry in facts.turn.entries))

    def _rewrite(self, newest: SentTurn, reply: Reply, parts: Parts) -> Rewrite:
        reasoning = parts.thinking or reply.reasoning
        record = record_of(parts, reasoning, None if parts.prose else self._seen)
        label, said = without_label(parts.prose)
        if self._is_for_a_person(newest, parts) or (len(said) <= SHORT and not parts.block):
            kept = parts.prose
        elif parts.block and self.policy.summary == "always":  # PACT, as published
            kept = ""
        else:
            kept = prose.worth_keeping(said, self._seen, has_block=bool(parts.block))
            kept = label + kept if kept else ""
        stays = self._keep_reasoning or reply.signed_reasoning is not None
        pieces = (
            parts.thinking if self._keep_reasoning else "",
            parts.consultations.removesuffix("\n"),
            kept,
            parts.block or ("" if said or stays else record),  # from reasoning that is dropped
            parts.action,
        )
        text, grammar = "\n\n".join(filter(None, pieces)), newest.facts.style.grammar
        # Providers refuse an empty text block, and a shorter text must be worth the change.
        if (
            (said and kept == parts.prose and (self._keep_reasoning or not parts.thinking))
            or not text
            or (reply.text.strip() and len(text) >= len(reply.text.strip()))
        ):
            text = reply.text
        elif parts.action and take_apart(text, grammar).action.strip() != parts.action.strip():
            text = reply.text  # beside the record, the action would read as another
        return Rewrite(text, bool(reply.reasoning) and not self._keep_reasoning, record)

    def _is_for_a_person(self, newest: SentTurn, parts: Parts) -> bool:
        facts, before = newest.facts, self.draft.turns[-2].facts
        if self.setting.in_channel and not facts.actions:
            return False  # peers speak as the user there
        if any(action.does.speaker == "person" for action in facts.actions):
            return True
        if before.person and (before.index or _asks(before.person)):
            return True
        if parts.block:
            return False
        # A person who has joined in reads all of it, and may refer to any of it.
        is_addressed = not facts.style.grammar and prose.addresses_someone(parts.prose)
        return self._is_awaited or self._has_company or is_addressed


def _asks(task: str) -> bool:
    """A question may stand above or below what the person has pasted."""
    rows = task.split("\n")
    own = (
        task if len(task) < MAX_QUESTION else f"{rows[0][:MAX_QUESTION]} {rows[-1][-MAX_QUESTION:]}"
    )
    return bool(_QUESTION_MARK.search(own))
