"""What a trial prints and asks. Results go to standard output, and all else to standard error."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

import click
from rich import box
from rich.console import Console
from rich.table import Table

from pact_proxy.dialects.base import Json
from pact_proxy.replay.table import counted
from pact_proxy.replay.terminal import printable, progress_bar, warn
from pact_proxy.trial import wording
from pact_proxy.trial.job import Job, Quote
from pact_proxy.trial.measures import MIN_RUNS
from pact_proxy.trial.verdict import RUNS_TO_CLEAR
from pact_proxy.trial.wording import dollars

SECONDS_BETWEEN_LINES = 10  # of progress, where there is no terminal to draw a bar on


def announce(job: Job, quote: Quote) -> None:
    moments, budget = job.survey.moments, job.budget
    runs = len({id(moment.run) for moment in moments})
    warn(
        f"{counted(len(moments), 'moment')} from {counted(runs, 'run')}: "
        f"{counted(quote.calls, 'call')} to {job.model.name}, with about {quote.tokens:,} input "
        "tokens. No action is run."
    )
    if runs < RUNS_TO_CLEAR:
        warn(f"That is few runs: it takes {MIN_RUNS} to show harm, and {RUNS_TO_CLEAR} to clear.")
    if job.kept:
        warn(f"{counted(job.kept, 'answer')} from before, for {dollars(budget.spent)}, are reused.")
    for note in job.notes():
        warn(note)
    limit = f" It stops at {dollars(budget.limit)} in all." if budget.limit < math.inf else ""
    warn(
        f"Estimated cost: {dollars(quote.expected)}, and at most {dollars(quote.at_worst)}.{limit}"
    )
    warn(f"The text of your logs will be sent to the provider, {job.model.recipient}.")


def confirm() -> None:
    try:
        agreed = click.confirm("Go on?", err=True)
    except (click.Abort, OSError, RuntimeError):  # its input has ended, or is closed
        warn("")
        raise click.ClickException("nothing was sent. To go on unasked, give --yes.") from None
    if not agreed:
        raise click.ClickException("nothing was sent.")


@contextmanager
def reporting(job: Job, calls: int) -> Iterator[Callable[[int, str], None]]:
    lock, done, last_line = Lock(), 0, -math.inf

    def report(more: int, remark: str) -> None:
        nonlocal done, last_line
        with lock:
            done += more
            line = f"{done:,} of {counted(calls, 'call')}, {dollars(job.budget.spent)}"
            line += f". {remark}" if remark else ""
            progress.update(task, completed=done, description=line)
            is_due = done == calls or time.monotonic() - last_line > SECONDS_BETWEEN_LINES
            if progress.disable and (remark or is_due):
                warn(line)
                last_line = time.monotonic()

    with progress_bar() as progress:
        task = progress.add_task("Asking", total=calls)
        yield report


def print_summary(summary: Json) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(printable(wording.title(summary)))
    console.print(
        printable(f"{summary['verdict'].capitalize()}. {summary['reason']}"), style="bold"
    )
    if summary["requests_changed"]:
        console.print(wording.saving(summary))
    if summary["points"]:
        headings, *rows = wording.table_of(summary)
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for at, heading in enumerate(headings):
            table.add_column(heading, justify="right" if at else "left")
        for row in rows:
            table.add_row(*row)
        console.print(table)
        console.print(wording.caption(summary), style="dim")
    for note in [wording.spending(summary), *summary["notes"]]:
        console.print(printable(note), style="dim")
