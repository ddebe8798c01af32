"""The LiteLLM plug-in, and its one public name: `callbacks: [pact_hooks.handler]`."""


def __getattr__(name: str) -> object:
    # Importing it opens the store and adds routes, which the package's other users do not want.
    if name == "handler":
        from pact_hooks.plugin import handler

        return handler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
