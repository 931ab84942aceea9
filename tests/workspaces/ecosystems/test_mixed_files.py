import tomllib

import pytest

from bakeoff.workspaces.ecosystems.c.cmake_settings import CMakeLists
from bakeoff.workspaces.ecosystems.rust.manifest import CargoManifest
from bakeoff.workspaces.ecosystems.rust.unit_tests import RustSource

RUST = RustSource()
SOURCE = r"""//! A crate. #[cfg(test)] mod a {
#![no_std]
use core::{fmt, mem};
/* nested /* #[test] fn b() { */ } */
const TEXT: &str = r#"#[cfg(test)] mod c { " "#;
static PAIR: Pair = Pair { open: '{', quote: '\'', text: "\"}\\", byte: b'"' };
fn first<'a>(text: &'a str, rest: [u8; 2]) -> &'a str {
    #[cfg(test)]
    count();
    text
}
#[cfg(not(test))]
fn real() {}
#[cfg(any(test, feature = "test"))]
pub mod support {}
#[cfg(all(unix, not(test)))]
fn other() {}
#[cfg_attr(test, derive(Debug))]
struct Unit;
macro_rules! case { () => { #[test] fn made() {} }; }
pub mod test;
"""
TESTS = [
    "#[cfg(test)]\nmod tests {\n    fn brace() -> char { '}' }\n}\n",
    "/// Documented.\n#[allow(unused)]\n#[cfg( test )]\npub(crate) mod checks;\n",
    '// Why.\n#[cfg(all(feature = "std", test,))] use std::{fs, io}; // more\n',
    "#[cfg(all(test, any(unix, windows)))]\nconst PAIR: Pair = Pair { a: 1 };\n",
    '#[test]\n#[should_panic(expected = "]")]\nfn alone() {}\n',
    "#[tokio::test(start_paused = true)]\nasync fn waits() {}\n",
    "mod tests {\n    #[test]\n    fn bare() {}\n}\n",
    "mod inner {\n    #![cfg(test)]\n    fn helper() {}\n}\n",
    "proptest! {\n    #![proptest_config(config())]\n    #[test]\n    fn any(a in 0..1) {}\n}\n",
]


def test_source_that_only_looks_like_tests_has_none():
    assert RUST.tests_of(SOURCE) == ""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("tests", TESTS)
def test_a_test_item_is_found_whole_and_nothing_else(tests, ending):
    source, tests, last = (text.replace("\n", ending) for text in (SOURCE, tests, "fn z() {}\n"))
    text = f"\ufeff{source}{tests}{last}"
    assert [text[start:end] for start, end in RUST.test_spans(text)] == [tests]
    assert RUST.with_tests(text, "") == f"\ufeff{source}{last}"
    assert RUST.tests_of(RUST.with_tests(source, RUST.tests_of(text))) == tests


def test_tests_go_into_the_block_that_held_them():
    hidden = RUST.tests_of(
        "mod a {\nfn old() {}\nimpl T {\n#[cfg(test)]\nfn peek() {}\n}\n#[test]\nfn t() { 1 }\n}\n"
    )
    assert "old" not in hidden
    merged = RUST.with_tests("mod a {\n#[test]\nfn t() {}\nimpl T {\nfn new() {}\n}\n}\n", hidden)
    assert " ".join(merged.split()) == (
        "mod a { #[test] fn t() { 1 } impl T { fn new() {} #[cfg(test)] fn peek() {} } }"
    )


def test_a_test_macro_stands_above_the_modules_and_below_the_crate_attributes():
    macros = "#[cfg(test)]\n#[macro_use]\nmod macros;\n"
    merged = RUST.with_tests("//! Crate.\n#![no_std]\n/// A.\nmod a;\n", macros)
    assert merged == f"//! Crate.\n#![no_std]\n\n{macros}/// A.\nmod a;\n"


@pytest.mark.parametrize("text", ["fn a() {", "}}} #[", '"open', "/* open", "mod a {" * 500, "#"])
def test_broken_source_still_gets_the_tests(text):
    assert TESTS[0] in RUST.with_tests(text, TESTS[0])


def test_files_of_test_modules_are_found():
    texts = {
        "src/lib.rs": 'mod a;\n#[cfg(test)]\nmod checks;\n#[cfg(test)] #[path = "x/y.rs"] mod z;',
        "src/a.rs": "mod real;\nmod b { #[cfg(test)] mod cases; }",
        "src/a/real.rs": "",
        "src/a/b/cases.rs": "",
        "src/checks/mod.rs": "mod deep;",
        "src/checks/deep.rs": "",
        "src/x/y.rs": "",
        "src/whole.rs": "//! Tests.\n#![cfg(test)]\n",
    }
    assert texts.keys() - RUST.test_only_files(texts) == {"src/lib.rs", "src/a.rs", "src/a/real.rs"}


def test_a_manifest_gets_the_test_targets_and_their_dependencies():
    package = '[package]\nname = "a"\n'
    hidden = f'{package}[[test]]\nname = "t"\n[dev-dependencies]\nb = "1"\n[dependencies]\nc = "1"'
    merged = tomllib.loads(CargoManifest().merge(f'{package}[dependencies]\nd = "1"', hidden))
    assert (merged["test"], merged["dev-dependencies"]) == ([{"name": "t"}], {"b": "1"})
    assert merged["dependencies"] == {"d": "1"}
    assert CargoManifest().merge("[broken", hidden) == "[broken"


@pytest.mark.parametrize(
    "tests",
    [
        "add_executable(all tests/a.c{0})\nadd_test(all all)\n",
        "foreach(name tests/a.c{0})\n  add_test(${{name}} run)\nendforeach()\n",
        "calc_add_test(all tests/a.c{0})\n",
    ],
)
def test_a_cmake_script_gets_the_tests_and_keeps_its_own_sources(tests):
    hidden = "add_library(calc theirs.c)\n" + tests.format(" tests/b.c")
    merged = CMakeLists().merge("add_library(calc mine.c)\n" + tests.format(""), hidden)
    assert merged.split() == hidden.replace("theirs", "mine").split()
