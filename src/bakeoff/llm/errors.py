"""Classify failed model calls, to decide whether to retry and how the trial ends.

One classifier serves all wire formats, because proxies pass on errors in their provider's format.
"""

import re
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from string import ascii_letters, digits
from typing import Literal, TypeAlias

from bakeoff.core.agent import Endpoint
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.text import duration, local_time, one_line
from bakeoff.llm.payloads import Json, as_dict, as_dicts, as_str, dump, first_dict, parse

ErrorKind: TypeAlias = Literal["transient", "rate", "quota", "context", "request", "unusable"]
"""Why a model call failed.

- transient: a network or server error that may be temporary
- rate: a rate limit
- quota: the account's credit or quota is used up
- context: the conversation is too long for the model
- request: the request is wrong, and the user has to fix the settings
- unusable: the provider refused to answer, or its reply was too large; a retry would not help
"""

LONG_WAIT_SECONDS = 120
"""A Retry-After longer than this means an exhausted quota, not a rate limit."""
REFUSAL_HINT = "reword the task or use another model; the same command asks again"
_MAX_ERROR_CHARACTERS = 20_000
_CONTEXT = re.compile(
    r"prompt is too long|input is too long|exceeds? the configured limit|exceed_context_size"
    r"|context[ _]length[ _]exceeded|maximum (context|prompt) length|request.too.large"
    r"|exceed\w* (the |your )?(model's |available |maximum )*context"
    r"|input token count.{0,40}exceeds|reduce the length of the (messages|prompt)",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient.(\w+.)?(quota|balance|credit|funds)|exceeded your current quota"
    r"|credit balance is too low|(out of|all available) credits|payment.required"
    r"|billing.(hard.limit|not.active)|(usage|spend|spending|credit|billing).(limit|cap)"
    r"|key limit exceeded|crossed spend"
    # A gateway's budget is money, unlike a model's budget for thinking.
    r"|(?<!thinking.)(?<!reasoning.)(?<!token.)budget.?(has been |is |was )?(exceeded|exhausted)"
    r"|(exceeded.?|over )budget(?!_)",
    re.IGNORECASE,
)
_OVER_TOKEN_RATE = re.compile(r"request too large.{0,200}tokens per min", re.I)
"""One request is larger than the account may send in a minute, so waiting does not help."""
_POLICY_CODE = r"content_(filter|policy)|(cyber|bio|misalignment)_policy|invalid_prompt"
_REFUSED = re.compile(_POLICY_CODE)
"""A refusal that is recognised even in an HTTP 200, where other errors count as transient."""
_FILTERED = re.compile(rf"{_POLICY_CODE}|content.(filter|policy|management)|moderation", re.I)
_NOT_ABOUT_THE_REQUEST = re.compile(
    r"\b(account|organi[sz]ation|billing|subscription)\b|overloaded|unavailable|try again later"
    r"|internal (server )?error|location is not supported|model.not.found|invalid model"
    r"|not a valid model|decommissioned|no (healthy )?(deployments|endpoints)",
    re.IGNORECASE,
)
_UNKNOWN_ON_BEDROCK = re.compile(
    r"model identifier|inference profile|model.{0,80}(not found|not exist)|invalid model", re.I
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_TIME = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)[a-z]* ?")
_DELAY = re.compile(rf"(?:try again in|resets? (?:after|in)) ((?:{_TIME.pattern})+)", re.I)
_STATUS_OF_NAME = (
    (re.compile(r"rate.?limit|resource_exhausted", re.I), 429),
    (re.compile(r"authentication|api_key|permission", re.I), 401),
    (re.compile(r"overloaded", re.I), 529),
    (re.compile(r"not_found", re.I), 404),
    (re.compile(r"invalid_request", re.I), 400),
)


class UnusableReply(Stop):
    """The provider gave no usable reply to this request. Other requests may well succeed."""


class CallError(Exception):
    """A model call failed. `status` is the HTTP status, or 0 if the connection itself failed."""

    def __init__(self, kind: ErrorKind, message: str, status: int = 0, wait: float | None = None):
        super().__init__(kind, message, status, wait)
        self.kind = kind
        self.message = message
        self.status = status
        self.wait = wait
        """How many seconds the server asked us to wait before a retry, if it did."""
        self._failed_at = time.time()
        self.was_sent = True
        """False if no connection was made, so that the call cannot have been billed."""

    def __str__(self) -> str:
        return self.message

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "rate", "quota")

    @property
    def is_key_error(self) -> bool:
        """Whether the API key was rejected. The message is checked too: Google sends HTTP 400."""
        names_key = self.status in (401, 403) or re.search(r"api.?key", self.message, re.I)
        return self.kind == "request" and bool(names_key)

    @property
    def is_over_token_rate(self) -> bool:
        return bool(_OVER_TOKEN_RATE.search(self.message))

    @property
    def is_bad_request(self) -> bool:
        """Whether the request's content was rejected, and not the key, account or model."""
        return (
            self.kind == "request"
            and self.status in (400, 422)
            and not (self.is_key_error or _NOT_ABOUT_THE_REQUEST.search(self.message))
        )

    def describe(self, redact: Callable[[str], str]) -> str:
        """Return the error as one line for the user, with keys removed by `redact`."""
        # Redact first, because shortening could cut a key in half and leave the rest visible.
        text = one_line(redact(self.message), 500)
        if self.kind == "quota":
            until = ""
            if self.wait:
                until = (
                    f" for {duration(self.wait)}, until {local_time(self._failed_at + self.wait)}"
                )
            text = f"the quota is used up{until}: {text}"
        return f"{text} (HTTP {self.status})" if self.status else text

    def to_stop(self, endpoint: Endpoint, redact: Callable[[str], str]) -> Stop:
        """Return the `Stop` that ends a trial because of this error, with a hint for the user."""
        message = f"{endpoint.base_url}: {self.describe(redact)}"
        if self.kind == "context":
            return Stop(ExitStatus.CONTEXT_EXCEEDED, message, "use a model with a larger context")
        if self.kind == "request":
            return Stop(ExitStatus.REQUEST_ERROR, message, self._suggest_fix(endpoint))
        if self.kind == "unusable":
            return UnusableReply(ExitStatus.MODEL_ERROR, message, REFUSAL_HINT)
        first = "add credit or wait, then " if self.kind == "quota" else ""
        return Stop(ExitStatus.MODEL_ERROR, message, f"{first}run the same command again to resume")

    def _suggest_fix(self, endpoint: Endpoint) -> str:
        if self.is_key_error:
            setting = endpoint.key_env or _name_key_setting(endpoint)
            return f"set {setting} to a key that this endpoint takes"
        if endpoint.cloud == "bedrock" and _UNKNOWN_ON_BEDROCK.search(self.message):
            return "give the model's full id, as `aws bedrock list-inference-profiles` shows it"
        if self.is_over_token_rate:
            return "raise the account's limit on tokens per minute, or use another model"
        if re.search(r"\btools?\b|tool.choice", self.message, re.I):
            return "this model may not call tools: use --actions fences"
        if re.search(r"reasoning|thinking|effort", self.message, re.I):
            return "choose a --reasoning level that this model has, or none"
        return "check the model's name, and the base URL, which usually ends in /v1"


class CallTimeout(CallError):
    """A request was sent, and its reply stalled. The model may be thinking, which is billed."""

    def __init__(self, message: str) -> None:
        super().__init__("transient", message)

    def to_stop(self, endpoint: Endpoint, redact: Callable[[str], str]) -> Stop:
        stop = super().to_stop(endpoint, redact)
        hint = f"if the model thinks for that long, raise --request-timeout; {stop.hint}"
        return Stop(stop.status, stop.message, hint)


def refusal_error(reason: str) -> CallError:
    """Return the error for a reply that the model or the provider's filter refused to give."""
    return CallError("unusable", f"the model refused to answer: {reason}")


def classify_response(status: int, headers: Mapping[str, str], body: bytes) -> CallError:
    """Return the error for an HTTP response that does not hold a model's reply."""
    payload = parse(body)
    error = _find_error_object(payload)
    if status == 200:
        status = _infer_status(error or {})
    if error is None:
        text = _truncate(body.decode(errors="replace"))
        error = as_dict(payload) or {"message": re.sub(r"<[^<>]*>", " ", text).strip()}
    if location := 300 <= status < 400 and headers.get("Location"):
        error = {"message": f"it redirects to {location}, and redirects are not followed"}
    return _build_error(status, error, _read_retry_after(headers))


def find_error(payload: object) -> CallError | None:
    """Return the error inside a body or stream event that came with HTTP 200, if there is one."""
    error = _find_error_object(payload)
    return None if error is None else _build_error(_infer_status(error), error, None)


def read_delay(message: str) -> float | None:
    """Return the seconds in advice such as "try again in 6m0s" or "resets in 2 days 3 hours"."""
    if not (advice := _DELAY.search(message)):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _TIME.findall(advice[1].lower()))


def classify_exception(error: Exception, *, was_sent: bool = True) -> CallError:
    """Return the error for an exception that the HTTP client raised."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return CallError("request", f"{error}; SSL_CERT_FILE can name the certificates to trust")
    if isinstance(error, TimeoutError) and was_sent:
        return CallTimeout("the request timed out, as the server was silent too long")
    text = re.sub(r"//[^/\s]*@", "//", str(error))  # a proxy's address may hold a password
    return CallError("transient", f"the connection failed: {text or type(error).__name__}")


def _truncate(text: str) -> str:
    """Shorten a long text at a word boundary, so that no partial key escapes redaction."""
    if len(text) <= _MAX_ERROR_CHARACTERS:
        return text
    return text[:_MAX_ERROR_CHARACTERS].rstrip(f"{ascii_letters}{digits}-_.")


def _find_error_object(payload: object) -> Json | None:
    """Return the error object in a body, looking in each place where some provider puts it."""
    body = as_dict(payload) or first_dict(payload)
    for place in (body, as_dict(body.get("response")), *as_dicts(body.get("choices"))):
        if error := place.get("error"):
            return as_dict(error) or {"message": str(error)}
    return body if "error" in (body.get("type"), body.get("object")) else None


def _infer_status(error: Json) -> int:
    """Infer an HTTP status from an error object's code or type. Return 200 if nothing fits."""
    for code in (str(error.get("code")), str(error.get("status"))):
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
    names = " ".join(as_str(error.get(key)) for key in ("code", "type", "status"))
    return next((status for name, status in _STATUS_OF_NAME if name.search(names)), 200)


def _build_error(status: int, error: Json, wait: float | None) -> CallError:
    """Return the `CallError` for an error object. `wait` is from the Retry-After header."""
    error_json = _truncate(dump(error).decode())
    message = _truncate(as_str(error.get("message") or error.get("detail")))
    if cause := as_str(as_dict(error.get("metadata")).get("raw")):  # OpenRouter's upstream error
        message += f": {_truncate(cause)}"
    if (parameter := as_str(error.get("param"))) and parameter not in message:
        message += f" ({parameter})"
    if wait is None and (delay := re.search(r'"retryDelay":"(\d+(\.\d+)?)s"', error_json)):
        wait = float(delay[1])
    if wait is None and (delay := re.search(r'"resets_in_seconds":(\d{1,9})\b', error_json)):
        wait = float(delay[1])
    if wait is None and status == 429:  # an error inside a stream has no Retry-After header
        wait = read_delay(message)
    if not message:
        message = error_json if any(error.values()) else "the answer was empty"
    kind = _classify(status, error_json, wait)
    if status == 200 and kind != "unusable":
        message = f"not a model's reply: {message}"
    return CallError(kind, message, status, wait)


def _classify(status: int, text: str, wait: float | None) -> ErrorKind:
    """Return the kind of an error from its status, its JSON text and the advised wait."""
    if _OVER_TOKEN_RATE.search(text):
        return "request"
    if status == 413 or (status not in (401, 403) and _CONTEXT.search(text)):
        return "context"
    if status == 429 and wait is not None:
        return "quota" if wait > LONG_WAIT_SECONDS else "rate"
    if status == 402 or _QUOTA.search(text):
        return "quota"
    if status == 429:
        return "rate"
    if status == 200 and _REFUSED.search(text):
        return "unusable"
    if status < 300 or status >= 500 or status in (408, 409, 425):
        return "transient"
    return "unusable" if _FILTERED.search(text) else "request"


def _read_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait that a Retry-After header gives, as a number or as a date."""
    values = {name.lower(): value.strip() for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", values.get(name, "")):
            return float(values[name]) * unit
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(values.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def _name_key_setting(endpoint: Endpoint) -> str:
    """Return the setting in which the user can give a key to an endpoint that names none."""
    provider = endpoint.provider
    return f"the api_key_env of [providers.{provider}]" if provider else "BAKEOFF_API_KEY"
