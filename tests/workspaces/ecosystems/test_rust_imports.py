"""The imports that Rust tests take with them into a candidate's file."""

import pytest

from bakeoff.workspaces.ecosystems.rust.unit_tests import RustSource

RUST = RustSource()
TESTS = (
    "#[cfg(test)]\nmod tests {\n    use super::*;\n    fn a(_: Map) { io::stdin().other(); }\n}\n"
)


def test_only_imports_that_tests_may_need_are_kept():
    source = """\
use std::{io::{self, Read}, mem};
#[cfg(feature = "x")] use crate::util::{Table as Map, Secret, other};
"""
    assert RUST.imports_of(source + TESTS).splitlines() == [
        "use std::io;",
        "use std::io::Read as _;",
        '#[cfg(feature="x")] use crate::util::Table as Map;',
    ]


@pytest.mark.parametrize(
    ("source", "is_added"),
    [
        ("fn f() {}\n", True),
        ("use crate::util::Map;\n", False),
        ("use other::Map;\n", False),
        ("struct Map;\n", False),
        ("mod mine;\npub use mine::*;\n", False),
    ],
)
def test_an_import_that_the_candidate_removed_returns_unless_it_would_clash(source, is_added):
    merged = RUST.with_imports(source + TESTS, f"use crate::util::Map;\n{TESTS}")
    added = "\n#[cfg(test)] #[allow(unused_imports)] use crate::util::Map;\n"
    assert merged == source + TESTS + added * is_added
