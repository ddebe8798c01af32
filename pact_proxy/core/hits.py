"""The lines that a search prints: a hit is `file:12:text`, and its context `file-13-text`."""

import re

# Either part may be missing: a search of one file names none, and numbers are an option.
FILE = re.compile(r"(?!\d{1,300}+:)(?:[A-Z]:)?[^\s:]{1,300}+:")
PLACE = re.compile(rf"({FILE.pattern})?(\d{{1,9}}):")
IN_A_FILE = re.compile(r"[^\s:]{1,300}?\.\w{1,8}[:-]\d++[:-]")  # a hit, or its context

_CONTEXT = re.compile(r"[^\s:]{1,300}?\.\w{1,8}-|\d{1,9}-|--$")


def is_context(row: str) -> bool:
    """A file's name may have dashes too."""
    return bool(_CONTEXT.match(row)) and not PLACE.match(row)
