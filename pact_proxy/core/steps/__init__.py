"""What to change in a request. The steps run in this order as each turn arrives."""

from pact_proxy.core.draft import Step
from pact_proxy.core.steps.ask import Ask
from pact_proxy.core.steps.cut import Cut
from pact_proxy.core.steps.deduplicate import Deduplication
from pact_proxy.core.steps.fold import Folding
from pact_proxy.core.steps.handover import HandingOver
from pact_proxy.core.steps.peers import Hearing, PeersLastResort, PeersShare
from pact_proxy.core.steps.trim import Trimming

STEPS: tuple[type[Step], ...] = (
    Cut,
    Trimming,
    Deduplication,
    Hearing,
    Ask,
    PeersShare,
    HandingOver,
    Folding,
    PeersLastResort,
)
