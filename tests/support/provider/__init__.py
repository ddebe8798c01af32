"""A stand-in for hosted models: scripted replies, real HTTP, real providers' rules."""

from tests.support.provider.exchange import Call, Received, Reply, Usage
from tests.support.provider.faults import Faults
from tests.support.provider.server import Provider

__all__ = ["Call", "Faults", "Provider", "Received", "Reply", "Usage"]
