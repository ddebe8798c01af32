"""Prints each ratio beside its target, and fails the run if one is missed."""

import sys


class Report:
    def __init__(self) -> None:
        self._missed = False

    def check(self, what: str, figure: str, target: str, met: bool) -> None:
        print(f"{'ok    ' if met else 'MISSED'} {what}: {figure} (target: {target})", flush=True)
        self._missed |= not met

    def at_most(self, what: str, ours: float, base: float, unit: str, limit: float) -> None:
        self.check(what, _ratio(ours, base, unit), f"at most {limit}x", ours <= limit * base)

    def at_least(self, what: str, ours: float, base: float, unit: str, limit: float) -> None:
        self.check(what, _ratio(ours, base, unit), f"at least {limit}x", ours >= limit * base)

    def note(self, what: str, ours: float, base: float, unit: str) -> None:
        print(f"       {what}: {_ratio(ours, base, unit)}", flush=True)

    def exit(self) -> None:
        sys.exit(int(self._missed))


def _ratio(ours: float, base: float, unit: str) -> str:
    return f"{ours:.1f} / {base:.1f} {unit} = {ours / base:.2f}x"
