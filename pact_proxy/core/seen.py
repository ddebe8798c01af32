"""The names that a conversation has held so far."""

from pact_proxy.core import names

MAX_SEARCHES = 50  # of one text; to list its names takes about as long, and keeps the time linear


class Seen:
    """Few names are ever asked for, so a text's are listed only once it may hold one of those."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._unlisted: list[str] = []
        self._searches = 0

    def add(self, *texts: str) -> None:
        self._unlisted += texts

    def __contains__(self, name: object) -> bool:
        if name not in self._names:
            self._searches += 1
            is_due = self._searches % MAX_SEARCHES == 0
            texts, self._unlisted = self._unlisted, []
            for text in texts:
                if is_due or (name not in self._names and str(name) in text):
                    self._names |= names.mentioned(text)
                else:
                    self._unlisted.append(text)
        return name in self._names
