"""What a specialist has to offer, and how one is named on the command line."""

import pkgutil
import sys
from pathlib import Path
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from hylat_bridge.errors import InputError


@runtime_checkable
class Specialist(Protocol):
    """A state is a short string. The same state must always get the same answer."""

    def find_state(self, text: str) -> str | None:
        """The last state that a message mentions, if any."""

    def imagine(self, state: str, change: str) -> str:
        """The state after a change that the model proposes. A ValueError is shown to it."""

    def consult(self, state: str) -> tuple[str, ArrayLike]:
        """The text answer, and the activations behind it."""


def load_specialist(name: str) -> Specialist:
    """`name` is `module:factory`. As with uvicorn, the module may be in the current folder."""
    sys.path.append(str(Path.cwd()))
    try:
        specialist = pkgutil.resolve_name(name)()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot load the specialist {name}: {error!r}") from error
    if not isinstance(specialist, Specialist):
        raise InputError(f"the specialist {name} needs the methods find_state, imagine and consult")
    return specialist
