from dataclasses import replace

import pytest

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task, Verifier
from bakeoff.quality.fairness import check_fairness
from bakeoff.quality.review import read_review
from bakeoff.quality.task_text import TaskText
from bakeoff.storage import Store

CLEAR = "Reject a negative size when a box is made."


@pytest.fixture
def make(tmp_path):
    store = Store(tmp_path)

    def tree(files):
        return {path: store.put_entry(text.encode()) for path, text in files.items()}

    def make(instruction, before, after, tests):
        base = store.put_tree(tree(before))
        verifier = Verifier("test", "junit", store.put_tree(tree(tests)))
        task = Task("task", "1", instruction, base, verifier=verifier)
        return store, task, None if after is None else Candidate(base, tree(after))

    return make


@pytest.fixture
def check(make):
    def check(instruction, before, after, tests, failing=()):
        store, task, reference = make(instruction, before, after, tests)
        found = check_fairness(store, task, reference, failing)
        # A task that has been given the additions lacks nothing more, and keeps its problems.
        written = replace(task, instruction=f"{instruction}\n\n{found.additions}\n")
        again = check_fairness(store, written, reference, failing)
        assert (again.additions, again.missing, again.problems) == ("", (), found.problems)
        return found

    return check


def listed(found):
    return [line.split("`")[1] for line in found.additions.splitlines() if line.startswith("- ")]


def test_python_names_that_tests_use_are_given_without_bodies_or_values(check):
    before = "def same(a): pass\ndef wider(a): pass\nclass Box:\n  def __init__(self): pass\n"
    after = """\
LIMIT = 42
def same(a): return 1
def wider(a,
          *, unit: str = "kB") -> str: return _helper(a)
def _helper(a): pass
class Full(ValueError): pass
class Box:
  def __init__(self, size=0): pass
  @property
  def room(self): return 7
"""
    tests = {"test_a.py": "same, wider, LIMIT, Full, Box(1).room"}
    assert listed(check(CLEAR, {"a.py": before}, {"a.py": after}, tests)) == [
        "LIMIT",
        "def wider(a, *, unit: str='kB') -> str",
        "class Full(ValueError)",
        "def Box.__init__(self, size=0)",
        "@property def Box.room(self)",
    ]


TYPESCRIPT = """\
export function join(
  base: string,
  { strict = false }: Options = {},
): string {
  const result = secret(base);
  if (result) {
  }
}
export const LIMIT = 42;
export const trim = (text: string): string => text.trim();
interface Options {
  maxItems?: number;
}
export function ms(value: string): number;
export function ms(value: number): string;
"""
GO = """\
package a
const (
\tStrict Mode = iota
\tLoose
)
type Set struct {
\tSize int
}
func (s *Set) Has(key interface{}) bool {
\tresult := secret(key)
}
"""
RUST = """\
pub enum Error {
    TooLong(usize),
    Unused,
}
impl<T> Set<T> {
    pub fn distance(a: &str) -> usize { secret(a) }
}
"""
JAVA = """\
public class Box {
    public static final int LIMIT = 42;
    public Box(int size) {
        secret(size);
    }
    @Override
    public List<String> names(String prefix,
            int most) throws IOException {
        int result = secret(most);
    }
}
"""
RUBY = """\
class Box
  attr_reader :room
  def self.parse(text, strict: false)
    result = secret(text)
  end
end
"""
C = """\
#define BOX_LIMIT (6 * 7)
struct box {
    size_t room;
};
const char *box_name(struct box *b, int upper)
{
    int result = secret(b);
}
"""


@pytest.mark.parametrize(
    ("suffix", "source", "test", "expected"),
    [
        (
            "ts",
            TYPESCRIPT,
            "join(result, LIMIT, trim, { maxItems: ms(1) })",
            [
                "export function join(base: string, { strict = false }: Options = {}): string",
                "export const LIMIT",
                "export const trim = (text: string): string",
                "maxItems?: number",
                "export function ms(value: string): number",
                "export function ms(value: number): string",
            ],
        ),
        (
            "go",
            GO,
            "check(result, Set{Size: 1}.Has(Loose))",
            ["Loose", "type Set struct", "Size int", "func (s *Set) Has(key interface{}) bool"],
        ),
        (
            "rs",
            RUST,
            "check(Set::distance(a), Error::TooLong(1));",
            ["pub enum Error", "TooLong(usize)", "pub fn distance(a: &str) -> usize"],
        ),
        (
            "java",
            JAVA,
            "check(result, new Box(Box.LIMIT).names(a, 1));",
            [
                "public class Box",
                "public static final int LIMIT",
                "public Box(int size)",
                "public List<String> names(String prefix, int most) throws IOException",
            ],
        ),
        (
            "rb",
            RUBY,
            "check(result, Box.parse(a, strict: true).room)",
            ["class Box", "attr_reader :room", "def self.parse(text, strict: false)"],
        ),
        (
            "c",
            C,
            "check(result, box_name(b, BOX_LIMIT), b->room);",
            ["#define BOX_LIMIT", "size_t room", "const char *box_name(struct box *b, int upper)"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 5 else "",
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_names_in_other_languages_are_given_up_to_their_bodies(
    check, suffix, source, test, expected, newline
):
    path, source = f"src/lib.{suffix}", source.replace("\n", newline)
    found = check(CLEAR, {path: ""}, {path: source}, {f"tests/it.{suffix}": test})
    assert listed(found) == expected
    assert "secret" not in found.additions


def test_a_return_type_that_only_loses_a_word_is_named(check):
    source = "impl Args {{\n    pub fn free(&mut self) -> {} {{\n        take()\n    }}\n}}\n"
    before, after = source.format("Result<Option<u32>>"), source.format("Result<u32>")
    test = "#[test]\nfn required() {\n    let value: u32 = args.free().unwrap();\n}\n"
    instruction = "Allow required arguments in free()"
    found = check(instruction, {"lib.rs": before}, {"lib.rs": after}, {"tests/a.rs": test})
    assert listed(found) == ["pub fn free(&mut self) -> Result<u32>"]
    assert found.missing and not found.problems


BOX = {"box.py": "def make(size):\n    return [size]\n"}
GUARD = {
    "box.py": """\
MAX_SIZE = 500
def make(size):
    if size < 0 or size > MAX_SIZE:
        raise OverflowError(f"size {size} is out of range")
    log("never seen by a test")
    return [size]
"""
}
GUARD_TEST = {
    "test_box.py": """\
def test_negative_size():
    make(500)
    with pytest.raises(OverflowError, match=r"^size -1 is out of range$"):
        make(-1)
"""
}


def test_the_message_the_error_type_and_the_limit_are_added(check):
    found = check(CLEAR, BOX, GUARD, GUARD_TEST)
    assert set(listed(found)) - {"MAX_SIZE"} == {
        "OverflowError",
        "MAX_SIZE = 500",
        "size {} is out of range",
    }
    assert (len(found.missing), found.problems) == (3, ())


def test_nothing_is_added_that_the_instruction_or_the_tree_has(check):
    before = {**BOX, "bag.py": 'fail(f"size {size} is out of range")'}
    found = check(f"{CLEAR} Raise OverflowError, also above 500.", before, GUARD, GUARD_TEST)
    assert (found.additions, found.missing, found.problems) == ("", (), ())


def test_new_modules_flags_and_attributes_are_added(check):
    after = {
        "pkg/sizes.py": 'parser.add_argument("--dry-run")\n',
        "box.py": "class Box:\n    def fill(self):\n        self.spare_room = 1\n",
    }
    before = {"box.py": "class Box:\n    def fill(self):\n        pass\n"}
    test = 'import pkg.sizes\nrun("--dry-run", "--no-such-flag")\nassert Box().spare_room\n'
    found = check(CLEAR, before, after, {"test_box.py": test})
    assert listed(found) == ["spare_room", "pkg/sizes.py", "--dry-run"]


@pytest.mark.parametrize(
    ("path", "tests", "failing"),
    [
        (
            "test_a.py",
            "def helper():\n    wanted()\ndef spare():\n    other()\n"
            "class TestBox:\n    def test_size(self):\n        helper()\n"
            "class TestBag:\n    def test_size(self):\n        spare()\n",
            "test_a.py::TestBox::test_size[1]",
        ),
        (
            "a.test.js",
            "describe('box', () => {\n  it('has a size', () => {\n    wanted();\n  });\n"
            "  it('has a size limit', () => {\n    other();\n  });\n});\n",
            "a.test.js::box::has a size",
        ),
        (
            "a_test.go",
            "func TestSize(t *T) {\n\twanted()\n}\nfunc TestSizes(t *T) {\n\tother()\n}\n",
            "pkg::TestSize/empty",
        ),
        (
            "tests/a.rs",
            "#[test]\nfn size() {\n    wanted();\n}\n#[test]\nfn bag() {\n    other();\n}\n",
            "tests/a.rs::size",
        ),
        (
            "ATest.java",
            "class ATest {\n  @Test\n  public void size() {\n    wanted();\n  }\n"
            "  @Test public void bag() {\n    other();\n  }\n}\n",
            "org.example.ATest.size()",
        ),
        (
            "a_spec.rb",
            'describe Box do\n  it "has a size" do\n    wanted\n  end\n'
            '  it "is a bag" do\n    other\n  end\nend\n',
            "Box has a size",
        ),
    ],
    ids=["python", "javascript", "go", "rust", "java", "ruby"],
)
def test_only_what_the_failing_tests_use_counts(check, make, path, tests, failing):
    after = {"box.py": "def wanted(): pass\ndef other(): pass\n"}
    text = TaskText.read(*make(CLEAR, BOX, after, {path: tests}), [failing])
    assert {"wanted", "other"} & {name for line in text.failing.lines for name in line.names} == {
        "wanted"
    }
    # Where the tests are compiled together, the failing one cannot run without the other's names.
    compiled = ["def other()"] if path.endswith((".go", ".rs", ".java")) else []
    assert listed(check(CLEAR, BOX, after, {path: tests}, [failing])) == ["def wanted()", *compiled]
    assert listed(check(CLEAR, BOX, after, {path: tests})) == ["def wanted()", "def other()"]


def test_a_second_feature_that_the_instruction_omits_is_flagged(check):
    before = {
        "a.js": "const units = /years?/;\nfunction long(n) {\n  return plural(n, 'day');\n}\n"
    }
    added = "  if (n > y) return plural(n, 'year');\n  if (n > mo) return plural(n, 'month');\n"
    after = {"a.js": before["a.js"].replace("  return", added + "  return")}
    test = "it('should support {0}s', () => {{\n  expect(long(n)).toBe('1 {0}');\n}});\n"
    tests = {"a.test.js": test.format("month") + test.format("year")}
    (problem,) = check("add support for months", before, after, tests).problems
    assert "`year`" in problem
    assert not check("add support for months and years", before, after, tests).problems
    assert not check(
        "add support for months", before, after, tests, ["should support months"]
    ).problems


@pytest.mark.parametrize(
    ("instruction", "is_flagged"),
    [
        ("Issue 1214: Update `__eq__` and `__hash__` for numeric_range", True),
        ("Fix #218: Fix and properly document box.make handling.", True),
        ("Minor cleanups", True),
        ("", True),
        ("Reject negative sizes", False),
        ("Issue 1214: Update `make`\n\nA size under zero is out of range.", False),
    ],
)
def test_an_instruction_is_judged_by_what_it_says_and_not_by_its_length(
    check, instruction, is_flagged
):
    problems = check(instruction, BOX, GUARD, GUARD_TEST).problems
    assert ("the instruction does not say what behaviour is wanted" in problems) == is_flagged
    assert bool(problems) == is_flagged


def test_a_few_words_for_a_large_solution_are_flagged(check):
    body = "".join(f"    step{number}(size)\n" for number in range(80))
    after = {"box.py": f"def make(size):\n{body}"}
    (problem,) = check("Reject negative sizes", BOX, after, GUARD_TEST).problems
    assert "80 new lines" in problem


def test_a_new_function_comes_with_the_start_of_its_documentation(check):
    source = 'def derange(n):\n    """Count the shuffles\n'
    source += '    that move everything.\n\n    By recursion."""\n'
    tests = {"test_a.py": "def test_it():\n    assert derange(3) == 2\n"}
    found = check("Add derange()", BOX, {"box.py": source}, tests)
    assert found.additions.endswith("- `def derange(n)`: Count the shuffles that move everything.")
    assert (found.problems, found.missing) == ((), ())


def test_tests_of_an_undescribed_private_helper_are_flagged(check):
    after = {"box.py": BOX["box.py"] + "def _clamp(size):\n    pass\n"}
    tests = {"test_box.py": "def test_size():\n    assert _clamp(-1) == 0\n"}
    (problem,) = check(CLEAR, BOX, after, tests).problems
    assert "`_clamp`" in problem


def test_text_that_is_the_whole_fix_is_flagged_and_not_added(check):
    before, after = {"es.po": 'msgstr "billones"\n'}, {"es.po": 'msgstr "mil millones"\n'}
    tests = {"test_es.py": 'def test_spanish():\n    assert word(10**9) == "1 mil millones"\n'}
    found = check("Correct the Spanish word for large numbers", before, after, tests)
    assert found.additions == ""
    assert found.problems == ("the tests expect exact text that is itself the fix: `mil millones`",)


def test_an_instruction_that_quotes_the_solution_is_flagged(check):
    after = {"box.py": "def make(size):\n    return [max(size, 0)]\n"}
    tests = {"test_box.py": "def test_size():\n    assert make(-1) == [0]\n"}
    (problem,) = check(f"{CLEAR} Use `[max(size,0)]`.", BOX, after, tests).problems
    assert "gives the fix away" in problem
    assert not check(f"{CLEAR} `make(-1) == [0]` must hold.", BOX, after, tests).problems


def test_without_a_reference_only_what_leads_into_the_project_counts(check):
    test = """\
import json
from box import make, unpack
def test_size():
    json.dumps(make(1, padded=True), indent=1)
    run(["box", "--dry-run"])
    run(["git", "--no-pager"])
    with pytest.raises(ValueError, match="too small"):
        unpack(-1)
"""
    found = check(CLEAR, BOX, None, {"test_box.py": test})
    assert listed(found) == ["padded", "unpack", "--dry-run", "too small"]


def test_a_review_adds_behaviour_but_never_the_solution(make):
    after = {"box.py": "def make(size):\n    return [max(size, 0)]\n"}
    text = TaskText.read(*make(CLEAR, BOX, after, GUARD_TEST), ())
    reply = """Here it is:\n```json\n{"gives_fix_away": "", "missing": [
        {"behaviour": "A size of 500 is allowed.", "reveals_fix": false},
        {"behaviour": "Return [max(size, 0)].", "reveals_fix": false},
        {"behaviour": "Clamp it first.", "reveals_fix": true}]}\n```"""
    review = read_review(reply, text)
    assert review.additions.endswith(":\n\n- A size of 500 is allowed.")
    assert (len(review.missing), len(review.problems), review.is_usable) == (1, 2, True)
    fair = read_review('{"missing": [], "gives_fix_away": ""}', text)
    assert (fair.additions, fair.problems, fair.is_usable) == ("", (), True)


@pytest.mark.parametrize(
    "reply",
    ["", "It is fair.", "{}", '{"missing": []}', '{"missing": ["x"], "gives_fix_away": ""}', "[{"],
)
def test_a_bad_reply_to_a_review_is_never_taken_as_fair(make, reply):
    review = read_review(reply, TaskText.read(*make(CLEAR, BOX, GUARD, GUARD_TEST), ()))
    assert review.problems and not review.is_usable


def test_a_message_that_only_gains_a_value_is_added(check):
    before = "function f(a) {\n  fail(`too many arguments: ${a.length}.`);\n}\n"
    after = before.replace("}.`", "} (${all}).`").replace("  fail", "  all = a.join();\n  fail")
    tests = {"a.test.js": "it('lists them', () => {\n  says('too many arguments: 1 (x).');\n});\n"}
    found = check("List the excess arguments", {"a.js": before}, {"a.js": after}, tests)
    assert listed(found) == ["too many arguments: {} ({})."]


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.go", "func Comma({} *big.Int) string {{\n}}\n"),
        ("a.rs", "pub fn Comma({}: &str) -> String {{\n}}\n"),
        ("a.c", "PUBLIC(char *) Comma(const char *{})\n{{\n}}\n"),
    ],
    ids=["go", "rust", "c"],
)
def test_a_new_function_is_named_but_a_renamed_parameter_is_not(check, path, source):
    tests, after = {f"tests/{path}": "Comma(x)"}, {path: source.format("input")}
    assert listed(check(CLEAR, {path: ""}, after, tests)) == [after[path].split("{")[0].strip()]
    assert listed(check(CLEAR, {path: source.format("b")}, after, tests)) == []


def test_a_new_test_of_something_else_is_flagged_unless_it_is_only_numbered(check):
    test = "def {}():\n    assert colour() == 1\n"
    (problem,) = check(CLEAR, BOX, GUARD, {"test_a.py": test.format("test_colour")}).problems
    assert "`test_colour`" in problem
    assert not check(CLEAR, BOX, GUARD, {"test_a.py": test.format("test7")}).problems


def test_a_warning_that_the_instruction_does_not_ask_for_is_flagged(check):
    after = {"box.py": "def make(size):\n    warn(OLD, DeprecationWarning)\n    return [size]\n"}
    tests = {"test_a.py": "def test_size():\n    pytest.warns(DeprecationWarning, make, -1)\n"}
    (problem,) = check(CLEAR, BOX, after, tests).problems
    assert "asks for no warning" in problem
    assert not check("Deprecate a negative size", BOX, after, tests).problems


@pytest.mark.parametrize("word", ["subclass", "status", "alias"])
def test_a_plural_is_the_same_word(check, word):
    tests = {"test_a.py": f"def test_{word}():\n    assert f(1)\n"}
    before, after = ({"a.py": f"def f(a):\n    return {body}\n"} for body in ("0", "a"))
    assert check(f"Fix comparison with {word}es", before, after, tests).problems == ()


def test_a_test_that_a_macro_makes_checks_what_the_macro_does(check):
    macro = (
        "macro_rules! t {\n    ($t:ident: $s:expr) => {\n        assert!(shout($s));\n    };\n}\n"
    )
    tests = {"tests/a.rs": f"{macro}t!(empty: 0);\n"}
    before, after = ({"a.rs": f"fn shout(a: u8) -> bool {{\n    a {sign} 0\n}}\n"} for sign in "<>")
    assert check("Shout when volume is zero", before, after, tests).problems == ()
    assert "`empty`" in check("Whisper when volume is zero", before, after, tests).problems[0]


def test_a_crate_that_only_the_solution_adds_must_be_named(check):
    before = {"Cargo.toml": "[dependencies]\n"}
    after = {"Cargo.toml": '[dependencies]\nindexmap = "2"\n'}
    tests = {"a.rs": "use indexmap::IndexSet;\n#[test]\nfn size() {\n    IndexSet::new();\n}\n"}
    assert "only the solution adds: `indexmap`" in check(CLEAR, before, after, tests).problems[0]
    assert check(f"{CLEAR} Use indexmap.", before, after, tests).problems == ()
