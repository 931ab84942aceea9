"""How Rust writes functions."""

import re
from collections.abc import Iterable
from dataclasses import replace

from bakeoff.workspaces.ecosystems.lexing import Piece
from bakeoff.workspaces.ecosystems.rust.lexing import lex_rust
from bakeoff.workspaces.ecosystems.rust.unit_tests import RustSource
from bakeoff.workspaces.ecosystems.syntax import Function, Source, Syntax, blanked


class RustSyntax(Syntax):
    languages = {".rs": "rust"}
    headers = (r"\bfn\s+(?P<name>\w+)\s*(?:<(?:[^<>{;]|->|<(?:[^<>]|<[^<>]*>)*>)*>)?\s*\(",)
    header_end = r"\s*(?:->(?P<result>(?:\[[^\]]*\]|[^{;\[])*?))?(?:\bwhere\b[^{;]*)?\{"
    parameter_name = r"(\w+)\s*(?::|$)"
    constants = {
        "": ("",),
        "bool": ("true", "false"),
        r"i(\d+|size)": ("0", "1", "-1"),
        r"u(\d+|size)": ("0", "1"),
        r"f\d+": ("0.0", "1.0"),
        r"Option<.*": ("None", "Some(Default::default())"),
        r"(\w+::)*Result\b.*": ("Ok(Default::default())",),
        r"(\w+::)*Ordering": tuple(
            f"core::cmp::Ordering::{name}" for name in ("Less", "Equal", "Greater")
        ),
        ".*": ("Default::default()",),
    }

    def pieces(self, path: str, text: str) -> Iterable[Piece]:
        return lex_rust(text)

    def read(self, path: str, text: str) -> Source:
        code, bare = self.without_comments(path, text)
        tests = RustSource().test_spans(text)
        bare = blanked(bare, tests)
        inline = "\n".join(text[start:end] for start, end in tests)
        return Source(text, blanked(code, tests), bare, (*self.find_functions(bare),), inline)

    def as_result(self, function: Function, value: str) -> str | None:
        if not function.result:
            return None
        wrapper = re.match(r"(?:\w+::)*(Option|Result)<(.*)>", function.result)
        cases = r"(Some|None)\b" if wrapper and wrapper[1] == "Option" else r"(Ok|Err)\b"
        if wrapper and not re.match(cases, value):
            inner = self.as_result(replace(function, result=wrapper[2]), value)
            return f"{'Some' if wrapper[1] == 'Option' else 'Ok'}({inner})"
        is_owned = re.match(r"String|Vec<|Cow<", function.result) and not value.startswith("vec!")
        return f"{value}.into()" if is_owned else value

    def returning(self, source: Source, function: Function, value: str) -> str:
        return f" if true {{ return {value}; }}{source.text[slice(*function.body)]}"

    def disabled(self, statement: str) -> str:
        return f"if false {{ {statement}\n}}"
