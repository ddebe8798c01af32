"""What the measures say, in plain words."""

from pact_proxy.dialects.base import Json
from pact_proxy.replay.table import counted
from pact_proxy.trial.measures import MIN_RUNS

WORSE, NO_HARM, TOO_LITTLE, UNCHANGED = "worse", "no harm found", "too little data", "no change"

RUNS_TO_CLEAR = 5
# The harm that an interval must rule out. Agreement is the noisiest, and another action need not
# be a worse one.
TOLERANCES = {"looks_again": 0.15, "invalid": 0.15, "agrees": 0.25}
MIN_ACTS = 0.5  # with the full history; below that, the model is not doing the agent's work

_HARMS = {
    "looks_again": "looks again more often",
    "invalid": "acts invalidly more often",
    "agrees": "changes its action more often than by chance",
}
_BOUNDS = {"looks_again": "looking again", "invalid": "invalid actions", "agrees": "other actions"}


def verdict_of(
    policy: str, measures: dict[str, Json], moments: int, runs: int, acts: float
) -> tuple[str, str]:
    """One of the verdicts above, and its reason."""
    if not moments:
        return TOO_LITTLE, "No moment got all three of its answers."
    sample = f"{counted(moments, 'moment')} in {counted(runs, 'run')}"
    if runs < MIN_RUNS:
        signs = [
            name for name, m in measures.items() if _harm(name, m["difference"]) > TOLERANCES[name]
        ]
        seen = f" So far the model {_listed([_HARMS[name] for name in signs])}." if signs else ""
        return TOO_LITTLE, f"{sample} cannot give an interval, which needs {MIN_RUNS} runs.{seen}"
    harms = {
        name: sorted(_harm(name, end) for end in m["interval"]) for name, m in measures.items()
    }
    if shown := [name for name, (least, _) in harms.items() if least > 0]:
        found = [f"{_HARMS[n]} (by {_points(abs(measures[n]['difference']))})" for n in shown]
        return WORSE, f"With {policy}, the model {_listed(found)}."
    if acts < MIN_ACTS:
        reason = f"Even with the full history, only {acts:.0%} of the answers hold a valid action"
        return TOO_LITTLE, f"{reason}, so this model cannot clear a policy."
    bounds = {n: f"{_points(max(most, 0))} in {_BOUNDS[n]}" for n, (_, most) in harms.items()}
    if unsure := [bounds[name] for name, (_, most) in harms.items() if most > TOLERANCES[name]]:
        reason = f"{sample} cannot rule out a rise of {_listed(unsure)}."
        return TOO_LITTLE, f"{reason} Give more --points, or more logs."
    if runs < RUNS_TO_CLEAR:
        return (
            TOO_LITTLE,
            f"{sample} show no harm, but to clear a policy takes {RUNS_TO_CLEAR} runs.",
        )
    return NO_HARM, f"With {policy}, any rise is at most {_listed(list(bounds.values()))}."


def _harm(measure: str, difference: float) -> float:
    return -difference if measure == "agrees" else difference


def _points(share: float) -> str:
    return counted(round(100 * share), "point")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
