"""One module for each log format, with `FORMAT`, `accepts(record)` and `read`, which yields
`Recorded`. The first that accepts a record gets it."""

from pact_proxy.replay.readers import (
    claude_code,
    codex,
    litellm_request,
    litellm_spend,
    message_lines,
    message_list,
    mini_swe_agent,
    openhands,
    request_body,
    swe_agent,
)

# These read all their rows in a file at once.
SESSION_READERS = (claude_code, codex, message_lines)

# These read one record at a time.
RECORD_READERS = (
    litellm_spend,
    litellm_request,
    swe_agent,
    mini_swe_agent,
    openhands,
    message_list,
    request_body,
)
