"""A LiteLLM callback that writes each spend log row to a file, where LiteLLM would use Postgres."""

import json
from pathlib import Path

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy.spend_tracking.spend_tracking_utils import get_logging_payload


class SpendLogger(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        row = get_logging_payload(kwargs, response_obj, start_time, end_time)
        with Path("spend.jsonl").open("a") as file:
            print(json.dumps(row, default=str), file=file)


handler = SpendLogger()
