"""Mining a crate whose tests are inside its source files."""

from pathlib import Path

import pytest
from support.mining import History, listed, project, reasons
from support.programs import need
from support.tasks import Grader

CARGO = {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'}
ADD = "pub fn add(a: i32, b: i32) -> i32 { a + b }\n"
DOUBLE = "/// ```\n/// calc::double(1);\n/// ```\npub fn double(a: i32) -> i32 { 2 * a }\n"
OLD_TEST = "    #[test]\n    fn adds() { assert_eq!(add(1, 2), 3); }\n"
NEW_TEST = "    #[test]\n    fn doubles() { assert_eq!(double(3), 6); }\n"
HALF = "pub fn half(a: i32) -> i32 { a / 2 }\n"


def with_tests(source, *tests):
    return f"{source}\n#[cfg(test)]\nmod tests {{\n    use super::*;\n{''.join(tests)}}}\n"


async def solved(task, files):
    verdict = await (await Grader.open(Path.cwd() / "grader")).verdict(task, files)
    return verdict.passed


@pytest.mark.slow
@pytest.mark.usefixtures("no_strength_check")
async def test_hidden_tests_replace_those_of_the_candidate():
    need("cargo")
    history = History(CARGO | {"src/lib.rs": with_tests(ADD, OLD_TEST)})
    history.commit("Double", {"src/lib.rs": with_tests(ADD + DOUBLE, OLD_TEST, NEW_TEST)})
    history.commit("Comment", {"src/lib.rs": with_tests(f"{ADD}{DOUBLE}//\n", OLD_TEST, NEW_TEST)})
    history.commit("Trim", {"src/lib.rs": with_tests(f"{ADD}{DOUBLE}//\n", NEW_TEST)})
    result = await history.mine(test_command=None)
    assert reasons(result) == {"Double": None, "Comment": "no_tests", "Trim": "no_source"}
    task = history.task()
    assert project(task)["verification"]["inline_tests"]
    assert listed(task) == {
        "fail_to_pass": ["src/lib.rs::tests::doubles"],
        "pass_to_pass": ["src/lib.rs::tests::adds"],
    }
    assert (task / "solution/src/lib.rs").read_text() == with_tests(ADD + DOUBLE, OLD_TEST)
    assert "2 * a" not in (task / "verifier/src/lib.rs").read_text()

    empty = ("#[test] fn doubles() {}", "#[test] #[ignore] fn adds() {}")
    other, wrong = (f"pub fn double(a: i32) -> i32 {{ {body} }}\n" for body in ("a + a", "a"))
    assert await solved(task, {"src/lib.rs": with_tests(ADD + other, *empty)})
    assert not await solved(task, {"src/lib.rs": with_tests(ADD + wrong, *empty)})
    assert not await solved(task, {"src/lib.rs": ADD.replace("+", "-") + other})


@pytest.mark.slow
@pytest.mark.usefixtures("no_strength_check")
async def test_the_tests_of_a_new_file_follow_the_code():
    need("cargo")
    root = f"{ADD}#[cfg(test)]\nmod checks;\n"
    checks = f"use super::*;\n{OLD_TEST}"
    history = History(CARGO | {"src/lib.rs": root, "src/checks.rs": checks})
    half = with_tests(HALF, "#[test] fn halves() { assert_eq!(half(6), 3); }\n")
    more = {"src/half.rs": half, "src/checks.rs": f"{checks}#[test] fn zero() {{}}\n"}
    history.commit("Halve", {"src/lib.rs": f"pub mod half;\n{root}", **more})
    assert reasons(await history.mine(test_command=None)) == {"Halve": None}
    task = history.task()
    assert listed(task) == {
        "fail_to_pass": ["src/lib.rs::half::tests::halves"],
        "pass_to_pass": ["src/lib.rs::checks::adds", "src/lib.rs::checks::zero"],
    }
    assert (task / "solution/src/half.rs").read_text() == HALF
    assert not (task / "solution/src/checks.rs").exists()
    assert await solved(task, {"src/lib.rs": HALF + root})
    fake = "pub mod half { mod tests { #[test] fn halves() {} } }\n"
    assert not await solved(task, {"src/lib.rs": fake + root})


@pytest.mark.slow
@pytest.mark.usefixtures("no_strength_check")
async def test_hidden_tests_bring_the_imports_that_they_need():
    need("cargo")
    start = f"#![deny(warnings)]\n{ADD}"
    imports = "use std::{collections::HashSet, io::Result, str::FromStr};\n"
    uses = 'fn _f() -> Result<HashSet<u8>> { Ok(u8::from_str("1").into_iter().collect()) }\n'
    body = 'assert!(HashSet::from([double(3)]).contains(&i32::from_str("6").unwrap())); Ok(())'
    test = f"#[test]\nfn doubles() -> Result<()> {{ {body} }}\n"
    history = History(CARGO | {"src/lib.rs": with_tests(start, OLD_TEST)})
    solution = with_tests(start + imports + uses + DOUBLE, OLD_TEST, test)
    history.commit("Double", {"src/lib.rs": solution})
    assert reasons(await history.mine(test_command=None)) == {"Double": None}
    task = history.task()
    same_names = "use std::collections::*;\nfn _g(_: Result<HashSet<u8>, u8>) {}\n"
    for own in ("", same_names):
        assert await solved(task, {"src/lib.rs": start + own + DOUBLE})
    verdict = await (await Grader.open(Path.cwd() / "grader")).verdict(task, {"src/lib.rs": "fn"})
    assert verdict.cause == "did_not_build"


@pytest.mark.slow
@pytest.mark.usefixtures("no_strength_check")
async def test_a_test_module_in_its_own_file_gets_its_parents_imports():
    need("cargo")
    root, checks = f"{ADD}#[cfg(test)]\nmod checks;\n", f"use super::*;\n{OLD_TEST}"
    history = History(CARGO | {"src/lib.rs": root, "src/checks.rs": checks})
    checks += "#[test] fn doubles() { assert_eq!(max(double(3), 0), 6); }\n"
    solution = f"use std::cmp::max;\n{root}{DOUBLE}"
    history.commit("Double", {"src/lib.rs": solution, "src/checks.rs": checks})
    assert reasons(await history.mine(test_command=None)) == {"Double": None}
    assert await solved(history.task(), {"src/lib.rs": root + DOUBLE})
