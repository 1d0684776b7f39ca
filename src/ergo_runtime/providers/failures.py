"""From what a server says went wrong to an error that says whether to try again."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from ..errors import ProviderError
from .endpoint import Endpoint

# The HTTP status that an error inside a stream stands for, by its code or type.
_STATUSES = {
    "invalid_request_error": 400,
    "context_length_exceeded": 400,
    "content_filter": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_prompt": 400,
    "invalid_image": 400,
    "invalid_encrypted_content": 400,
    # Google's and Amazon's:
    "invalid_argument": 400,
    "failed_precondition": 400,
    "unauthenticated": 401,
    "permission_denied": 403,
    "not_found": 404,
    "resource_exhausted": 429,
    "validationexception": 400,
    "accessdeniedexception": 403,
    "resourcenotfoundexception": 404,
    "throttlingexception": 429,
}
_QUOTA_CODES = ("insufficient_quota", "billing_hard_limit_reached")
# Wordings, which are compiled only when a request fails.
_QUOTA = "exceeded your current quota|credit balance is too low|insufficient (balance|credits)"
_THROTTLED = "throttlingexception|too many tokens, please wait|too many requests"
# One request that is more than a whole minute's allowance, so that no wait would help.
_OVER_THE_RATE = "request too large for .{0,200}tokens per"
_BAD_KEY = (
    "api.key.(not valid|invalid|expired)|incorrect api key|unrecognizedclient|expiredtoken"
    "|security token included in the request|invalidsignatureexception|authentication failed"
)
_OVERFLOW = (
    "(prompt|input) (is )?too long|context.(length|window).exceed|exceed_context_size"
    "|maximum (context|prompt) length|input token count.{0,40}exceeds|exceeded model token limit"
    "|(exceeds?|longer than|greater than) .{0,30}context (length|window|size|limit)"
    "|reduce the length of the messages|range of input length"
)
_CODE_FIELDS = ("code", "status", "type", "param")
_MESSAGE_FIELDS = ("message", "Message", "error", "detail")
_MOST_WORDS = 4000
_TITLE = re.compile("<title>([^<]*)<", re.I)
_CHECK_URL = "Check the base URL, which for most servers ends in /v1"


class Reported(Exception):
    """An error that a server sent after HTTP 200. Its argument is the decoded error, or text."""


class BadRequest(ProviderError):
    """The server refused what was asked, and might take it with something left out."""

    def __init__(self, cause: str, words: str, fix: str = "", code: str = "") -> None:
        super().__init__(cause, fix, code=code)
        self.words = words[:_MOST_WORDS]


def http_failure(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes
) -> ProviderError:
    message, codes = _details(error := decoded(body))
    if amazon := headers.get("x-amzn-errortype"):
        codes.append(amazon.partition(":")[0].lower())
    if 300 <= status < 400:
        message = f"a redirect to {headers.get('Location', 'nowhere').partition('?')[0]}"
    lead = f"{endpoint.address} answered HTTP {status}"
    wait = retry_after_in(headers)
    wait = _retry_delay(error) if wait is None else wait
    return _classified(endpoint, lead, status, message, codes, wait)


def stream_failure(endpoint: Endpoint, error: object) -> ProviderError:
    message, codes = _details(error)
    numbers = [int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)]
    named = [_STATUSES[code] for code in codes if code in _STATUSES]
    status = [*numbers, *named, 400 if re.search(_OVERFLOW, message, re.I) else 500][0]
    lead = f"{endpoint.address} reported an error"
    return _classified(endpoint, lead, status, message, codes, _retry_delay(error))


def foreign_reply(endpoint: Endpoint, body: bytes) -> ProviderError:
    """For HTTP 200 from something that is no model, such as a proxy's sign-in page."""
    text = body.decode("utf-8-sig", "replace")
    lead = f"{endpoint.address} did not answer as a model does"
    return ProviderError(
        _sentence(endpoint, lead, _details(text)[0]), f"{_CHECK_URL}, and any proxy."
    )


def decoded(body: bytes) -> Any:
    """The body as JSON if it is that, else as text. Lone surrogates are let through."""
    text = body.decode("utf-8-sig", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _classified(
    endpoint: Endpoint, lead: str, status: int, message: str, codes: list[str], wait: float | None
) -> ProviderError:
    cause = _sentence(endpoint, lead, message)
    words = " ".join([*codes, message])
    # Some servers word a passing rate limit as a spent quota, but those say when to come back.
    worded = wait is None and re.search(_QUOTA, message, re.I)
    if status == 402 or worded or any(code in _QUOTA_CODES for code in codes):
        return ProviderError(
            cause, "Add credit to the account, or choose another model.", unavailable=True
        )
    if re.search(_OVER_THE_RATE, message, re.I):
        fix = "Send less, or have the account's rate limit raised."
        too_large = BadRequest(cause, words, fix, "request-too-large")
        too_large.unavailable = True  # another model has a limit of its own
        return too_large
    if status == 429 or re.search(_THROTTLED, words, re.I):
        return ProviderError(
            cause, "Try again later.", retryable=True, retry_after=wait, throttled=True
        )
    if status >= 400 and re.search(_OVERFLOW, words, re.I):
        fix = "The conversation doesn't fit this model. Start a new one, or choose a larger model."
        return BadRequest(cause, words, fix, "context-overflow")
    # llama.cpp answers 500, and OpenRouter 404, to an attachment that the model can't take.
    if re.search("(image|audio) input is not supported|support (image|audio) input", words, re.I):
        return BadRequest(cause, words)
    if status in (408, 409, 424, 425) or (status >= 500 and status not in (501, 505)):
        return ProviderError(cause, "Try again later.", retryable=True, retry_after=wait)
    if status == 401 or (status == 403 and not endpoint.key) or re.search(_BAD_KEY, words, re.I):
        return ProviderError(cause, endpoint.key_advice)
    if status in (404, 405, 501):
        return ProviderError(cause, f"{_CHECK_URL}, and the model's ID.")
    if status == 407:
        return ProviderError(cause, "Check the user and password in the proxy's URL.")
    if status < 400:
        return ProviderError(cause, "Redirects are not followed: give the final base URL.")
    if status == 413:
        fix = "Send less: start a new conversation, or attach smaller files."
        return BadRequest(cause, words, fix, "request-too-large")
    if status in (400, 415, 422):
        return BadRequest(cause, words)
    return ProviderError(cause)


def _sentence(endpoint: Endpoint, lead: str, message: str) -> str:
    text = f"{lead}: {quoted}" if (quoted := endpoint.quote(message)) else lead
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _details(error: object) -> tuple[str, list[str]]:
    """The message and the codes, most exact first, from any of the shapes that servers use."""
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    if isinstance(error, dict):
        codes = [str(error[key]).lower() for key in _CODE_FIELDS if error.get(key)]
        message = next(filter(None, map(error.get, _MESSAGE_FIELDS)), error)
        message = message if isinstance(message, str) else json.dumps(message)
        if isinstance(extra := error.get("metadata"), dict) and extra.get("raw"):
            message += f": {extra['raw']}"  # OpenRouter keeps the provider's own words here
        return message, codes
    text = str(error).strip()
    if text.startswith("<"):
        title = _TITLE.search(text)
        return f"a web page ({title[1].strip()})" if title else "a web page", []
    return text, []


def _retry_delay(error: object) -> float | None:
    """Google gives the wait among an error's details."""
    found = re.search(r"'retryDelay': '(\d{1,9}(\.\d+)?)s'", str(error))
    return float(found[1]) if found else None


def retry_after_in(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        seconds = mktime_tz(date) - time.time() if date else 0
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None
