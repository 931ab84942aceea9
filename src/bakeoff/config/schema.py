"""Reads and validates settings and task files, with error messages that say what to correct.

Harmless variations are accepted, such as a string in place of a list of one. Unknown keys and
invalid values are errors.
"""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text
from bakeoff.core.text import one_line


def _text(value: object) -> object:
    """Accept a number where text is expected, and refuse a NUL character."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("must not hold a NUL character")
    return str(value) if type(value) in (int, float) else value


def as_list(value: object) -> object:
    """Accept a string where a list is expected."""
    return [value] if isinstance(value, str) else value


def _number(value: object) -> object:
    """Refuse true and false, which pydantic would read as 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _percentage(value: object) -> object:
    return value.strip().removesuffix("%").strip() if isinstance(value, str) else _number(value)


Text = Annotated[str, BeforeValidator(_text)]
StringList = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Percentage = Annotated[float, Field(ge=0, le=100), BeforeValidator(_percentage)]


class Table(BaseModel):
    """The base model for a TOML table. An unknown key is an error that suggests a known one."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: object) -> object:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                context = {"key": key, "hint": did_you_mean(str(key), known)}
                raise PydanticCustomError("unknown_key", "unknown key", context)
        return data


M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "string_type": "should be text in quotes",
    "tuple_type": "should be a list",
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "int_type": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "float_type": "should be a number",
    "float_parsing": "should be a number",
    "bool_type": "should be true or false",
    "bool_parsing": "should be true or false",
}
_MAY_HOLD_SECRETS = {"pass_env", "headers", "api_key_header", "api_key_env", "base_url"}
"""The settings whose values an error message must not repeat."""
_TOML_TEXT = "|".join(
    (r'"""(?:\\[\s\S]|[^\\])*?"{3,5}', r"'''[\s\S]*?'{3,5}", r'"(?:\\.|[^"\\\n])*"', "'.*?'", "#.*")
)
"""A string or a comment."""
_TOML_LINE = re.compile(f"(?:{_TOML_TEXT}|.)+")
"""A line, with the further lines of any multi-line string that starts in it."""


def read_toml_text(path: Path, what: str) -> str:
    """Return the text of a TOML file. `what` names its role in errors, such as "task file"."""
    text = read_text(path, MAX_SETTINGS_BYTES, what)
    return _TOML_LINE.sub(_with_plain_spaces, text) if "\xa0" in text else text


def _with_plain_spaces(line: re.Match[str]) -> str:
    """Replace the no-break spaces that a line got by being pasted from a web page.

    Those in strings are kept, unless the line has no plain space and also has them elsewhere.
    """
    if " " not in line[0] and "\xa0" in re.sub(_TOML_TEXT, "", line[0]):
        return line[0].replace("\xa0", " ")
    return re.sub(f"({_TOML_TEXT})|\xa0", lambda match: match[1] or " ", line[0])


def read_toml(path: Path, model: type[M], what: str = "file") -> M:
    """Parse a TOML file and validate it against `model`."""
    text = read_toml_text(path, what)
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}", _toml_hint(text, error)) from None
    return validate(data, model, path)


def validate(data: Mapping[str, Any], model: type[M], where: object) -> M:
    """Validate parsed data against a model. Raise `UsageError` for the first problem."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        message, hint = _describe(error.errors()[0])
        raise UsageError(f"{where}: {message}", hint) from None


def _describe(error: ErrorDetails) -> tuple[str, str]:
    """Return the message and the hint for one of pydantic's validation errors."""
    names = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    if error["type"] == "unknown_key":
        return f'unknown key "{error["ctx"]["key"]}"{_inside(names)}', error["ctx"]["hint"]
    subject = f'"{names[-1]}"{_inside(names[:-1])}' if names else "the file"
    if error["type"] == "missing":
        return f"{subject} is missing", "add it"
    problem = _EXPECTED.get(error["type"]) or re.sub(r"^(Value error,|Input) ", "", error["msg"])
    if isinstance(error["input"], dict) or _MAY_HOLD_SECRETS.intersection(names):
        return f"{subject} {problem}", "correct it"
    return f"{subject} {problem}", f"correct it; it is now {one_line(repr(error['input']), 60)}"


def _inside(tables: list[str]) -> str:
    return f" in [{'.'.join(tables)}]" if tables else ""


def _toml_hint(text: str, error: Exception) -> str:
    """Return a remedy for a TOML syntax error, judging by the line that it is on."""
    match = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(match[1]) - 1] if match else ""
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return "replace the curly quotes on that line with straight ones"
    if "Cannot declare" in str(error):
        return "the file has that table twice; delete one, or merge the two"
    if line.startswith("```"):
        return "remove the Markdown fences around the text"
    if "\\" in line:
        return "put text that holds a backslash in 'single quotes'"
    return 'correct that line; text needs quotes, as in name = "value"'
