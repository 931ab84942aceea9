"""Lists what a source file defines, with signatures but never bodies or values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bakeoff.core.text import one_line
from bakeoff.quality.source_lines import Line
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.languages import language_of

_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\(\w+\))?|public|protected|private|static|final|async"
    r'|abstract|sealed|readonly|unsafe|extern(?: "")?|typedef|const(?= +(?:fn|enum))|[gs]et) +)*'
)
_NOT_STATEMENT = (
    r"(?!(?:if|for|while|switch|catch|return|else|new|throw|case|import|package|use)\b)"
)
_TYPE = re.compile(
    rf"{_MODIFIERS}(?:class|@?interface|type|enum|struct|union|trait|record|module|mod|namespace)"
    r" +(?:\w+::)*(\w+)(?![\w *]*\(.*[;{]$(?<!\) \{))|\} *(\w+);$"
)
_GROUP = re.compile(r"(?:unsafe )?impl\b|(?:const|var|type) \($|typedef (?:struct|enum)|class <<")
_FUNCTIONS = (
    rf"{_MODIFIERS}(?:function\*?|fn|func|fun|def|macro_rules!) +(?:\([^)]*\) *|self\.)?(\w+)",
    r"# *define +(\w+)",
    rf"{_MODIFIERS}(?:const |let |var |(?:module\.)?exports\.|\w+\.prototype\.)(\w+)"
    r"(?:: [^=]+)? *= *(?:async *)?(?:function\b|(?:<.*>)?\((?:.*=>|$))",
    r"[A-Z][A-Z_]+\([\w *]+\) +(\w+) ?\(",  # a macro around the return type, in C
    # A method with its type first, as in Java and C, or with none, as in JavaScript.
    rf"{_NOT_STATEMENT}(?:[\w<>\[\]?,.*&]+ +)+\**(\w+) ?\(",
    rf"{_NOT_STATEMENT}\*?(\w+)\??(?:<.*>)?\((?:[^()]*\)[^;=]*\{{$|.*\) *[:\w(\[*]|$)",
)
_VALUES = (
    rf"{_MODIFIERS}(?:const|let|var|static)(?: mut)? +(\w+) *[:=;]",
    r"(?:const|var) (\w+)|(?:module\.)?exports\.(\w+) *=",
    r"(?:public|protected|static|extern|const) [\w<>\[\]?,.* ]*?(\w+) *[=;]",
    r"attr_\w+ +:(\w+)|([A-Z]\w*) *(?::[^=]+)?=(?!=)",
)
_MEMBERS = (  # a field, or a case of an enum
    rf"{_MODIFIERS}(\w+)\??:(?!:)",
    r"(?:[\w*]+ +)+\**(\w+)(?:\[\w*\])?;$",
    rf"{_NOT_STATEMENT}([A-Z]\w*)(?:$|[ ,(;])",
    r"(\w+)(?: +[\w.*\[\]]+(?: \"\")?$| *=(?!=))",
)
_CONSTRUCTORS = ("__init__", "__new__", "constructor", "initialize")
_MAX_SUMMARY_CHARACTERS = 300


@dataclass(frozen=True)
class Definition:
    """A function, type, constant or field."""

    name: str
    owner: str
    """The type that it is a member of, or ""."""
    signature: str
    summary: str
    """The first paragraph of its documentation."""
    line: Line

    @property
    def called(self) -> str:
        """The name by which other code refers to it."""
        return self.owner if self.name in _CONSTRUCTORS else self.name


def definitions(path: str, lines: Sequence[Line]) -> list[Definition]:
    """Return the definitions outside of function bodies. Each overload is one."""
    text = "\n".join(line.text for line in lines)
    results = (ecosystem.definitions(path, text) for ecosystem in ecosystems())
    parsed = next((result for result in results if result is not None), None)
    language = language_of(path)
    has_docstrings = language is not None and language.syntax.has_docstrings
    defined = []
    for index, name, owners in _scan(lines, is_parsed=parsed is not None):
        if parsed is None:
            signature = _signature(lines[index : index + 30])
        elif not (signature := parsed.get(".".join((*owners, name)), "")):
            continue
        summary = _summary(lines, index, is_below=has_docstrings)
        owner = next(reversed(owners), "")
        defined.append(Definition(name, owner, one_line(signature, 400), summary, lines[index]))
    return defined


def _scan(lines: Sequence[Line], *, is_parsed: bool) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """Yield the position and name of each definition, and the types around it."""
    scopes: dict[Line | None, tuple[str, ...]] = {None: ()}
    for index, line in enumerate(lines):
        if not line.code or line.parent not in scopes:
            continue
        owners, code = scopes[line.parent], re.sub(r"^(@\w+ +)+", "", line.code)
        is_member = line.parent is not None or is_parsed
        if _GROUP.match(code):
            target = re.search(r"^(?:unsafe )?impl(?:<.*?>)? (?:.* for )?&?(\w+)", code)
            scopes[line] = (*owners, target[1]) if target else owners
        elif is_parsed and re.match(r"(if|elif|else|try|except)\b", code):
            scopes[line] = owners
        elif match := _TYPE.match(code):
            scopes[line] = (*owners, match[1] or match[2])
            yield index, match[1] or match[2], owners
        else:
            patterns = (*_FUNCTIONS, *_VALUES, *(_MEMBERS if is_member else ()))
            if match := next(
                filter(None, (re.match(pattern, code[:300]) for pattern in patterns)), None
            ):
                if owners and re.fullmatch(r"[A-Z]\w* \{", code):  # an enum's case with fields
                    scopes[line] = (*owners, code[:-2])
                receiver = re.match(r"func \((?:\w+ )?\*?(\w+)", code)
                yield index, match[match.lastindex or 0], (receiver[1],) if receiver else owners


def _signature(lines: Sequence[Line]) -> str:
    """Return a definition up to its body or value. An arrow function keeps its parameters."""
    text = "\n".join(_without_comment(line) for line in lines).strip().removeprefix("}")
    if macro := re.match(r"# *define +\w+(\([^)]*\))?", text):
        return macro[0]
    text, depth = text.replace("interface{}", "interface\0"), 0
    is_constant = re.match(r"[A-Z][A-Z\d_]+\((?![\w *]+\) +\w)", text)  # its arguments are values
    marks = r"[()\[\]{;\n]|=>|=(?! *(?:async *)?(?:function *)?\((?!\()(?:[^\n]*(?:=>|\{)|\n))"
    # A mark inside a string, as in the type `";" | ":"`, ends nothing.
    masked = re.sub(r"""'[^'\w\s]+'|"[^"\n]*["]""", lambda string: "_" * len(string[0]), text)
    for mark in re.finditer(r"\(" if is_constant else marks, masked):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        head = masked[: mark.start()]
        opened, closed = re.findall(r"(?<=\w)<", head), re.findall(r"(?<![-=])>", head)
        in_generics = mark[0] in "=\n" and len(opened) > len(closed) and "operator" not in head
        if is_constant or (depth <= 0 and mark[0] not in ")]" and not in_generics):
            text = text[: mark.start()]
            break
    text = text.strip().rstrip(":,").replace("\0", "{}")
    return re.sub(r"(?<=\()\s+|,?\s+(?=\))", "", text)


def _without_comment(line: Line) -> str:
    """Return a line's text without its comment."""
    return line.text.replace(line.comment, "") if line.comment else line.text


def _summary(lines: Sequence[Line], index: int, *, is_below: bool) -> str:
    """Return the first paragraph of the docstring below a definition, or of the comment above."""
    comments: list[str] = []
    if is_below:
        body = iter(lines[index : index + 40])
        next((line for line in body if line.code.endswith(":") or "=" in line.code[-1:]), None)
        for line in body if re.match(r"(async +)?(def|class)\b", lines[index].code) else ():
            if not line.comment.strip() or (not comments and line.comment.lstrip()[0] == "#"):
                break
            comments.append(line.comment)
    else:
        for line in reversed(lines[max(0, index - 60) : index]):
            if line.code.startswith(("@", "#[")):
                continue
            if line.code or not line.comment.strip():
                break
            comments.insert(0, line.comment)
    texts = (
        re.sub(r"""^\s*(r?"{3}|'{3}|[/*#!]+)|("{3}|'{3}|\*/)\s*$""", "", comment)
        for comment in comments
    )
    paragraph = re.split(r"\n\s*(?:\n|@|>>>|```|:param)", "\n" + "\n".join(texts).strip())[0]
    return one_line(paragraph, _MAX_SUMMARY_CHARACTERS)
