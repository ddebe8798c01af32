"""What stands in place of a folded output: what ran, how it ended, and how to see it again."""

import hashlib
from collections.abc import Container

from pact_proxy.core import lines, names
from pact_proxy.core.outcome import telling_lines, unwrapped
from pact_proxy.core.slots import Output

RECALL_TOOL = "pact_recall"
MAX_ERRORS = 4
MAX_LINE = 160
NAMES_SHARE = 0.07  # of the output's length
MIN_NAMES, MAX_NAMES = 100, 600  # characters


def reference(output: str) -> str:
    """The id under which the store finds an original."""
    return hashlib.blake2b(output.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def digest(output: Output, known: Container[str], can_recall: bool) -> str:
    text = unwrapped(output.original)
    rows = [line.shown for line in lines.split(text)]
    if can_recall:
        again = f'{RECALL_TOOL}("{reference(output.original)}") shows it'
    else:
        again = "rerun to see it" if output.action.only_reads else "rerun, if safe, to see it"
    head = f"[Folded {len(rows)} lines from `{output.action.label}`: {output.outcome}; {again}.]"
    shows_errors = output.outcome.failed or not output.action.only_reads
    body = [row[:MAX_LINE] for row in telling_lines(rows, MAX_ERRORS)] if shows_errors else []
    room = min(max(int(len(text) * NAMES_SHARE), MIN_NAMES), MAX_NAMES)
    quoted = names.mentioned("\n".join(body))
    if new := [n for n in names.worth_keeping("\n".join(rows), known, room) if n not in quoted]:
        body.append(f"Mentions: {names.listing(new)}")
    return "\n".join([head, *body, *output.instructions])
