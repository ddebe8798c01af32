"""Shrinks the context of coding agents. `compact` is the only public name; the rest may change."""

from pact_proxy.library import compact

__all__ = ["compact"]
