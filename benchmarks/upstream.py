"""A model that answers at once, so that a benchmark measures only the proxy.

The tests' provider checks and bills each request, which takes longer than proxying it.
"""

import sys
from uuid import uuid4

from aiohttp import web

FUNCTION = {"name": "bash", "arguments": '{"command": "pytest"}'}
MESSAGE = {
    "role": "assistant",
    "content": "I will run the tests.",
    "tool_calls": [{"id": "call_1", "type": "function", "function": FUNCTION}],
}


async def complete(request: web.Request) -> web.Response:
    prompt = len(await request.read()) // 4
    usage = {"prompt_tokens": prompt, "completion_tokens": 20, "total_tokens": prompt + 20}
    choice = {"index": 0, "message": MESSAGE, "finish_reason": "tool_calls"}
    head = {"id": uuid4().hex, "object": "chat.completion", "created": 1, "model": "gpt-4.1"}
    return web.json_response({**head, "choices": [choice], "usage": usage})


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024)
