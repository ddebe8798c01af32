"""Takes secrets out of text that others wrote. Providers quote keys in their errors."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from pact_proxy.serving.config import FROM_ENVIRONMENT

HIDDEN = "[hidden]"
MAX_QUOTE = 300  # characters

_SECRET_NAME = re.compile(r"(?i)(key|token|secret|passw(or)?d|credentials?|headers)(?![a-z])")
_PASSWORD = re.compile(r"(?<!\S)(?>\S*?://[^/:@\s]*+:)(\S+)@")
_IN_QUERY = re.compile(r"[?&][\w-]*(?:key|token|password|sig)=([^&\s]+)")
_KEY_SHAPED = re.compile(r"\b(?:sk-|AIza)[\w*.-]{6,}[\w*]|(?<=Bearer )[^\s\"']+")
_SHORT = 8  # characters; a shorter secret is hidden only where it stands as a word


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self.learn(dict(os.environ))

    def learn(self, settings: object) -> None:
        """From a config, or any part of one."""
        for value in _secrets_in(settings):
            # A key with a line break in it is quoted with that break escaped.
            self._values |= {value.strip(), *(w for w in value.split() if len(w) >= _SHORT)}
        self._values -= {"", "none"}

    def quoted(self, text: str) -> str:
        """One short line that is safe to show."""
        for secret in sorted(self._values, key=len, reverse=True):
            edge = r"(?<!\w){}(?!\w)" if len(secret) < _SHORT else "{}"
            text = re.sub(edge.format(re.escape(secret)), HIDDEN, text)
        line = "".join(filter(str.isprintable, " ".join(_KEY_SHAPED.sub(HIDDEN, text).split())))
        return line if len(line) <= MAX_QUOTE else f"{line[:MAX_QUOTE]}…"


def bare_url(url: str) -> str:
    """Without its user, password and query."""
    return re.sub(r"^(?>([^?]*?//)).*@|[?].*", r"\1", url)


def _secrets_in(value: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            is_named = bool(_SECRET_NAME.search(str(name))) and isinstance(inner, str | dict)
            yield from _secrets_in(inner, is_secret or is_named)
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets_in(inner, is_secret)
    elif isinstance(value, str):
        if value.startswith(FROM_ENVIRONMENT):
            value = os.environ.get(value.removeprefix(FROM_ENVIRONMENT), "")
        if is_secret:
            yield value
        for found in _PASSWORD.findall(value) + _IN_QUERY.findall(value):
            yield from (found, unquote(found))
