"""The proxy's own refusals, each in the error shape that the route's clients read."""

import re

from starlette.responses import JSONResponse

_MESSAGES = re.compile(r".*/messages(/count_tokens)?")
_GEMINI = re.compile(r"(?>.*?/models/).+:\w+")
# By status: OpenAI's type, Anthropic's type and Google's status.
_KINDS = {
    400: ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    413: ("invalid_request_error", "request_too_large", "INVALID_ARGUMENT"),
    429: ("rate_limit_error", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    503: ("server_error", "api_error", "UNAVAILABLE"),
}


class Refused(Exception):
    """`wait` is the seconds after which it is worth trying again."""

    def __init__(self, status: int, message: str, wait: int = 0, is_budget: bool = False) -> None:
        super().__init__(message)
        self.status, self._wait, self._is_budget = status, wait, is_budget

    def response(self, path: str) -> JSONResponse:
        headers = {"retry-after": str(self._wait)} if self._wait else {}
        if self._is_budget:  # OpenAI's and Anthropic's SDKs would retry any other 429
            headers["x-should-retry"] = "false"
        return JSONResponse(self._body(path), self.status, headers)

    def _body(self, path: str) -> object:
        message, (openai, anthropic, google) = str(self), _KINDS[self.status]
        if path.startswith("/pact/"):
            return {"detail": message}
        if _MESSAGES.fullmatch(path):
            return {"type": "error", "error": {"type": anthropic, "message": message}}
        if _GEMINI.fullmatch(path):
            return {"error": {"code": self.status, "message": message, "status": google}}
        code = str(self.status)
        if self._is_budget:  # as OpenAI names it, at which agents stop
            openai = code = "insufficient_quota"
        return {"error": {"message": message, "type": openai, "param": None, "code": code}}
