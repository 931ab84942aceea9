"""Choose how many output tokens to ask for when the user has set no limit.

Thinking counts toward the limit, so a model that thinks needs far more than its answer does.
"""

import re

from bakeoff.core.agent import NO_REASONING
from bakeoff.core.events import Replied
from bakeoff.llm.errors import CallError

_LIMITS = (8192, 32_000, 64_000, 128_000)
_DEEPEST_LEVELS = ("xhigh", "max")
_THINKS_BY_DEFAULT = re.compile(
    r"claude-[a-z]+-([5-9]|\d\d)\b|\bgpt-([5-9]|[12]\d\b|oss)|(^|/)o\d\b|gemini-(2\.5|[3-9])"
    r"|deepseek-(r\d|reasoner|v[4-9])|grok-[4-9]|thinking",
    re.IGNORECASE,
)
_MANY_TOKENS = 1000
_NAMES_LIMIT = re.compile(r"max_?(\w+_?)?tokens|maximum (output )?tokens", re.IGNORECASE)
_TOO_LARGE = re.compile(r"too (large|high|big)|exceed|at most|range|less than|greater than|<=|> ")
_NUMBER = re.compile(r"(?<![\w./-])\d{4,9}(?![\w-])")


def default_limit(model: str, reasoning: str, overruns: int) -> int:
    """Return the limit for a model and level. Each overrun so far raises it one step."""
    if reasoning in _DEEPEST_LEVELS:
        step = 2
    else:
        step = 1 if reasoning != NO_REASONING or _THINKS_BY_DEFAULT.search(model) else 0
    return _LIMITS[min(step + overruns, len(_LIMITS) - 1)]


def lower_limit(limit: int, error: CallError) -> int | None:
    """Return a smaller limit to try if an error says that `limit` is too large, or else None.

    That is the largest limit that the error allows if it names one, and otherwise half. The
    smallest default is not lowered: an error about that is left to the wire.
    """
    if limit <= _LIMITS[0] or error.kind not in ("request", "context", "quota"):
        return None
    half = max(limit // 2, _LIMITS[0])
    message = re.sub(r"(?<=\d),(?=\d{3})", "", error.message)
    numbers = [int(number) for number in _NUMBER.findall(message)]
    if error.is_over_token_rate:  # providers count the output limit toward that rate
        return half
    if limit not in numbers and not (_NAMES_LIMIT.search(message) and _TOO_LARGE.search(message)):
        return None
    if error.kind != "request":  # the numbers in it describe the prompt or the credit
        return half
    return max((number for number in numbers if number < limit), default=half)


def has_no_answer(reply: Replied) -> bool:
    """Return whether a reply was cut off before it had any text or call besides thinking."""
    if not reply.cut_off or reply.calls:
        return False
    before, _, after = reply.text.rpartition("</think>")
    return not after.strip() or (not before and after.lstrip().startswith("<think"))


def is_overrun(reply: Replied) -> bool:
    """Return whether thinking used up a reply's output limit, even if the thinking is hidden."""
    if not has_no_answer(reply):
        return False
    tokens = (reply.usage and reply.usage.completion_tokens) or 0
    hidden_tokens = reply.usage and reply.usage.reasoning_tokens
    return bool(reply.reasoning or reply.text.strip() or hidden_tokens) or tokens > _MANY_TOKENS
