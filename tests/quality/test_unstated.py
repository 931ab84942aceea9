import pytest

from bakeoff.mining.issue_text import without_template
from tests.quality.test_fairness import CLEAR, check, listed, make  # noqa: F401

# ruff: noqa: F811

OLD = {"a.py": "def box(size):\n    return size\n"}


def raising(message):
    return {
        "a.py": f"def box(size):\n    if size < 0:\n        raise Bad({message})\n    return size\n"
    }


@pytest.mark.parametrize(
    ("message", "pattern", "shown"),
    [
        (
            '"{!r} is negative. Use more.".format(size)',
            ".* is negative. .*",
            "{} is negative. Use more.",
        ),
        (
            'f"Expected a count but got {size}"',
            "Expected a count .*",
            "Expected a count but got {}",
        ),
        ('f"{size} lies below zero here"', r"-\d+ lies below", "{} lies below zero here"),
        ('str(size) + " lies below zero here"', "-1 lies below", "lies below zero here"),
    ],
)
def test_a_message_that_a_pattern_matches_is_given(check, message, pattern, shown):
    test = f'PATTERN = r"{pattern}"\ndef test_negative():\n    raises(Bad, box, match=PATTERN)\n'
    assert listed(check(CLEAR, OLD, raising(message), {"test_a.py": test})) == [shown]


def test_a_template_comes_with_an_example_of_its_values(check):
    test = 'def test_negative():\n    assert error(box, -1) == "no room for <-1>"\n'
    found = check(CLEAR, OLD, raising('f"no room for {tag(size)}"'), {"test_a.py": test})
    assert found.additions.endswith("- `no room for {}`, as in `no room for <-1>`")


def test_a_module_in_the_documentation_is_named_only_if_tests_import_it(check):
    after = {"docs/sized.py": "class Sized:\n    pass\n", "docs/conf.py": "title = 1\n"}
    found = check(CLEAR, OLD, after, {"conftest.py": "from sized import Sized\n"})
    assert listed(found) == ["class Sized", "docs/sized.py"]


def test_a_changed_field_of_an_enum_case_is_given(check):
    source = "pub enum Error {\n    Negative {\n        size: %s,\n    },\n}\n"
    test = "#[test]\nfn negative() {\n    let Error::Negative { size } = make();\n}\n"
    before, after = {"a.rs": source % "Option<i32>"}, {"a.rs": source % "i32"}
    assert listed(check(CLEAR, before, after, {"tests/a.rs": test})) == ["size: i32"]


def test_a_method_of_a_returned_value_is_given(check):
    before = "impl Box {\n    fn old(&self) { self.0.peek() }\n}\n"
    after = (
        "impl Box {\n    pub fn sizes(&self) -> Sizes { Sizes }\n}\n"
        "impl Sizes {\n    pub fn peek(&self) -> i32 { 1 }\n}\n"
    )
    test = "#[test]\nfn negative() {\n    assert_eq!(make().sizes().peek(), 1);\n}\n"
    found = check(CLEAR, {"a.rs": before}, {"a.rs": after}, {"tests/a.rs": test})
    assert listed(found) == ["pub fn sizes(&self) -> Sizes", "pub fn peek(&self) -> i32"]


def test_a_type_made_of_strings_is_given_whole_and_without_its_value(check):
    after = {"a.ts": 'export const mark: ";" | ":" = (() => secret())();\n'}
    found = check(CLEAR, {"a.ts": ""}, after, {"a.test.ts": "expect(mark);\n"})
    assert listed(found) == ['export const mark: ";" | ":"']


def test_an_old_test_with_a_new_expected_value_is_flagged_unless_it_is_stated(check):
    test = 'def test_size():\n    assert box("a1") == "%s"\n'
    before, after = (
        OLD | {"test_a.py": test % "a2"},
        {"a.py": "def box(size):\n    return up(size)\n"},
    )
    tests = {"test_a.py": test % "a1.0"}
    assert check(CLEAR, before, after, tests).problems == (
        "an old test now expects `a1.0`, which the instruction does not state",
    )
    assert not check(f"{CLEAR} a1 becomes a1.0.", before, after, tests).problems


def test_an_old_test_with_a_new_input_is_not_flagged(check):
    test = 'def test_size():\n    assert box("%s") == 1\n'
    after = {"a.py": "def box(size):\n    return up(size)\n"}
    before, tests = OLD | {"test_a.py": test % "a2"}, {"test_a.py": test % "a3"}
    assert not check(CLEAR, before, after, tests).problems


def test_a_new_order_must_be_stated(check):
    before = {"a.py": "class Box:\n    size = 0\n"}
    after = {"a.py": before["a.py"] + "    def __lt__(self, other):\n        return key(self)\n"}
    tests = {"test_a.py": "def test_boxes():\n    assert sorted(boxes) == [a, b]\n"}
    assert check("Allow lists of boxes to be sorted", before, after, tests).problems == (
        "the tests sort by a new order, which the instruction does not state",
    )
    assert not check("Allow lists of boxes to be sorted by size", before, after, tests).problems


def test_a_few_words_do_not_state_several_conditions(check):
    branches = "".join(f"    if size == {n}:\n        size = None\n" for n in range(3))
    after = {"a.py": f"def box(size):\n{branches}    return size\n"}
    tests = {"test_a.py": "def test_size():\n    assert box(1) is None\n"}
    assert check("Allow partial sizes", OLD, after, tests).problems == (
        "the instruction has only a few words for a solution with 3 new conditions",
    )
    stated = "A box whose size is zero, one or two gives nothing back."
    assert not check(stated, OLD, after, tests).problems


def test_a_pull_request_template_is_taken_out_of_a_commit_message():
    message = (
        "Reject sizes (#7)\n\n## What type of PR is this?\n\n- [x] Fix\n- [ ] Feature\n\n"
        "## Description\n<!-- Say why -->\nNegative ones fail.\n\n## Tests?\n\n- [x] Yes\n"
    )
    assert without_template(message) == "Reject sizes (#7)\n\n## Description\n\nNegative ones fail."
    code = "Parse tasks\n\n```\n- [x] done\n```\n\nFixes #3"
    assert without_template(code) == code


@pytest.mark.parametrize(
    ("body", "said", "reason"),
    [
        ("raises(ValueError, box, 'a')", "Text is refused.", "the tests expect an error"),
        ("box(1)\n    assert caplog.records", "It logs each box.", "the tests read the log"),
        ("assert box(read('data/sizes.csv'))", "Fill in sizes.csv.", "read `data/sizes.csv`"),
    ],
)
def test_an_effect_or_a_data_file_must_be_mentioned(check, body, said, reason):
    instruction = "Round the size of a box up to whole units when it has a fraction."
    solution = {"a.py": "def box(size):\n    return ceil(size)\n", "data/sizes.csv": "1.5\n"}
    tests = {"test_a.py": f"def test_size():\n    {body}\n"}
    [problem] = check(instruction, OLD, solution, tests).problems
    assert reason in problem
    assert not check(f"{instruction} {said}", OLD, solution, tests).problems


def test_a_signature_with_generics_on_several_lines_is_whole(check):
    source = "export function title<\n  T extends string,\n>(text: T): T {\n  return up(text);\n}\n"
    test = 'it("is upper case", () => {\n  expect(title(word)).toBe(upper);\n});\n'
    additions = check(CLEAR, {"a.ts": ""}, {"a.ts": source}, {"a.test.ts": test}).additions
    assert "T extends string, >(text: T): T`" in additions


def test_a_go_import_is_no_expected_text(check):
    imports = 'package a\nimport (\n\t"math"\n)\n'
    old = {"a.go": "package a\nfunc Box() int {\n\treturn 0\n}\n"}
    new = {"a.go": imports + "func Box() int {\n\treturn math.MaxInt\n}\n"}
    test = imports + "func TestBox(t *testing.T) {\n\tcheck(Box() == math.MaxInt)\n}\n"
    assert not check(CLEAR, old, new, {"a_test.go": test}).additions
