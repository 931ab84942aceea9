"""Reads reports in the `json` format. Spelling is flexible, but values must be unambiguous."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from bakeoff.core.errors import UsageError
from bakeoff.core.files import decode_text
from bakeoff.core.outcomes import Check, Owner
from bakeoff.core.text import excerpt, one_line
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult, invalid_report

EXPECTED = '{"version": 1, "score": {"percentage": 0 to 100, "hardFailPassed": true or false}}'
_BOOLEANS = {"true": True, "1": True, "passed": True, "false": False, "0": False, "failed": False}


def _normalize_key(key: str) -> str:
    """Give `hardFailPassed`, `hard_fail_passed` and `Hard-Fail-Passed` the same spelling."""
    return key.strip().replace("_", "").replace("-", "").lower()


def _normalize_object(value: object) -> dict[str, Any]:
    """Normalize an object's keys and drop its nulls. Any other value counts as an empty object."""
    items = value.items() if isinstance(value, dict) else ()
    return {_normalize_key(key): inner for key, inner in items if inner is not None}


def _normalize_value(value: object) -> str:
    return str(value).strip().lower()


def _number(value: object) -> float:
    # Rounded, because a sum of weights can come out just over 100.
    return round(float(_normalize_value(value).removesuffix("%")), 10)


def _list_or_empty(value: object) -> list[object]:
    return value if isinstance(value, list) else []


_Percentage = Annotated[float, Field(ge=0, le=100, allow_inf_nan=False), BeforeValidator(_number)]
_Boolean = Annotated[bool, BeforeValidator(lambda value: _BOOLEANS.get(_normalize_value(value)))]
_Passed = Annotated[
    bool, BeforeValidator(lambda value: _BOOLEANS.get(_normalize_value(value), False))
]
"""Only a check that clearly says that it passed has passed."""


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=_normalize_key, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, value: object) -> dict[str, Any]:
        fields = _normalize_object(value)
        return fields | {"score": _normalize_object(fields.get("score"))}


class _Header(_Model):
    """What a report says about itself. It is read first, because an error report has no score."""

    version: object = Field(1, validation_alias=AliasChoices("version", "schemaversion"))
    status: object = None
    message: object = None
    task_id: object = None
    task_version: object = None
    candidate_sha256: object = None


class _ReportedCheck(_Model):
    name: object = Field("unnamed", validation_alias=AliasChoices("name", "id"))
    passed: _Passed = Field(False, validation_alias=AliasChoices("passed", "status"))
    message: object = ""


class _Scores(_Model):
    percentage: _Percentage = Field(validation_alias=AliasPath("score", "percentage"))
    hard_pass: _Boolean | None = Field(
        None, validation_alias=AliasChoices(AliasPath("score", "hardfailpassed"), "hardfailpassed")
    )
    checks: Annotated[list[_ReportedCheck], BeforeValidator(_list_or_empty)] = []


def read_json(data: bytes, identity: Mapping[str, str]) -> VerifierResult:
    """Parse a report. Raise `VerifierFailure` if it is invalid, or reports an error.

    `identity` has the values of `taskId`, `taskVersion` and `candidateSha256`. A report may leave
    these out, but must not contradict them.
    """
    try:
        document = json.loads(decode_text(data, "it"), strict=False)
    except (UsageError, ValueError, RecursionError) as error:
        raise invalid_report(f"is not JSON: {error}", f"expected {EXPECTED}") from None
    hint = f"expected {EXPECTED}; found {one_line(json.dumps(_outline(document)), 300)}"

    header = _Header.model_validate(document)
    if not _is_same(header.version, "1"):
        raise invalid_report(f"has version {one_line(repr(header.version), 40)}, not 1", hint)
    message = one_line(str(header.message or ""), 2000)
    if _normalize_value(header.status) == "error":
        message = f"the verifier reported an error: {message or 'no message'}"
        raise VerifierFailure(FailureReason.REPORTED_ERROR, Owner.VERIFIER, message)
    _check_identity(header, identity)

    try:
        scores = _Scores.model_validate(document)
    except ValidationError as error:
        if "percentage" in error.errors()[0]["loc"]:
            raise invalid_report("has no score.percentage from 0 to 100", hint) from None
        problem = "has a score.hardFailPassed that is neither true nor false"
        raise invalid_report(problem, hint) from None
    checks = tuple(
        Check(one_line(str(check.name)), check.passed, excerpt(str(check.message), 1000))
        for check in scores.checks
    )
    return VerifierResult(scores.percentage, scores.hard_pass, message, checks)


def _check_identity(header: _Header, identity: Mapping[str, str]) -> None:
    """Raise `VerifierFailure` if the report says that it is about another task or candidate."""
    stated = {
        "taskId": header.task_id,
        "taskVersion": header.task_version,
        "candidateSha256": header.candidate_sha256,
    }
    for key, expected in identity.items():
        if (value := stated[key]) is not None and not _is_same(value, expected):
            hint = f'expected "{expected}"; found {one_line(json.dumps(value), 80)}'
            raise invalid_report(f"has another {key}", hint)


def _is_same(value: object, expected: str) -> bool:
    """Compare as text and ignore case, so that 1, 1.0 and "1" all match "1"."""
    return _normalize_value(value) in (expected.lower(), f"{expected}.0")


def _outline(value: object, depth: int = 2) -> object:
    """Return a document with its lists and deep objects elided, to quote in a hint."""
    if isinstance(value, dict):
        return {key: _outline(inner, depth - 1) for key, inner in value.items()} if depth else "..."
    return ["..."] if isinstance(value, list) else value
