"""Retry HTTP requests with exponential backoff."""

import time
from collections.abc import Callable

RETRY_DELAYS = [1.0, 2.0, 4.0, 8.0]  # seconds before each retry
MAX_RETRY_AFTER = 60  # seconds; caps the Retry-After header
RETRYABLE_STATUSES = {408, 429, 500, 502, 503, 504}


def get_http_status(error: BaseException) -> int | None:
    """Return the HTTP status of `error`, from any HTTP library, or None if it has no response."""
    return getattr(getattr(error, "response", None), "status_code", None)


def retry_request[T](request: Callable[[], T]) -> T:
    """Call `request`, retrying on HTTP 408, 429 and 5xx. Connection errors are raised at once."""
    for delay in RETRY_DELAYS:
        try:
            return request()
        except Exception as error:
            if get_http_status(error) not in RETRYABLE_STATUSES:
                raise
            header = error.response.headers.get("Retry-After", "")  # type: ignore[attr-defined]
            time.sleep(min(int(header), MAX_RETRY_AFTER) if header.isdecimal() else delay)
    return request()
