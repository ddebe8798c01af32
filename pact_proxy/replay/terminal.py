"""What replay prints. Results go to standard output, and all else to standard error."""

import click
from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from pact_proxy.dialects.base import Json
from pact_proxy.replay.table import headline, table_of, title


def progress_bar() -> Progress:
    console = Console(stderr=True)
    console.quiet = not console.is_interactive  # even a disabled bar would print a blank line
    return Progress(console=console, transient=True, disable=console.quiet)


def warn(message: str) -> None:
    click.echo(printable(message), err=True)


def print_summary(summary: Json) -> None:
    headings, *rows = table_of(summary)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        # Headings wrap between words, so that no figure or name has to.
        width = max(map(len, [*heading.split(), *(row[at] for row in rows)]))
        justify: JustifyMethod = "right" if at else "left"
        table.add_column(heading, justify=justify, width=width, overflow="fold")
    for row in rows:
        style = "bold" if row[0] == summary["policy"] else None
        table.add_row(*(Text(printable(cell)) for cell in row), style=style)
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(title(summary))
    console.print(headline(summary), style="bold")
    console.print(table)
    console.print(summary["recommendation"]["reason"], end="\n\n")
    for note in summary["notes"]:
        console.print(printable(note), style="dim")


def printable(text: str) -> str:
    """Names come from logs, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
