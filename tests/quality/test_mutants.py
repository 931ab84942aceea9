"""Which weakened solutions are chosen. Nothing is run."""

import pytest

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task, Verifier
from bakeoff.quality.mutants import Mutants
from bakeoff.storage import Store
from bakeoff.workspaces.ecosystems.languages import syntax_of

ADD = "def add(a, b):\n    return a + b\n"


@pytest.fixture
def choose(tmp_path):
    store = Store(tmp_path / "store")

    def choose(before, after, tests, path="a.py"):
        old, new, hidden = (store.put_entry(text.encode()) for text in (before, after, tests))
        base = store.put_tree({path: old})
        verifier = Verifier("", "exit", store.put_tree({f"tests/{path}": hidden}))
        task = Task("t", "1", "", base, verifier=verifier)
        return Mutants(store, task, Candidate(base, {path: new})).choose()

    return choose


@pytest.mark.parametrize(
    ("path", "text", "found"),
    [
        (
            "a.py",
            "class A:\n  async def f(self, é, *b) -> 'int':\n    'é'\n    g()",
            "f é,b int g()",
        ),
        (
            "a.go",
            'func (u *U) f(a, b int) (n int, e error) { g("}") }',
            'f a,b (n int, e error) g("}")',
        ),
        ("a.ts", "export function f<T>(a: Map<T, T>, b = 1): T[] { g(/}/) }", "f a,b T[] g(/}/)"),
        (
            "a.js",
            "class A {\n  static f(a) {\n    if (a) { g(`}`) }\n  }\n}",
            "f a  if (a) { g(`}`) }",
        ),
        ("a.js", "const f = async (a) => g(a, 1);", "f a  g(a, 1)"),
        ("a.rs", "fn f<T: A<u8>>(&self, a: T) -> u8 where T: B { g('}') }", "f a u8 g('}')"),
        ("a.rs", "fn f() { g() }\n#[cfg(test)]\nmod tests { fn h() { i() } }", "f   g()"),
        (
            "A.java",
            "class A { List<A> f(int a) throws B { new C() { }; } }",
            "f a List<A> new C() { };",
        ),
        ("a.c", "/* int h() { */\nint g(void);\nchar *\nf(char *a)\n{ g(); }", "f a char * g();"),
        (
            "a.rb",
            "class A\n  def f?(a, b: 1)\n    if a then g end\n  end\nend\n",
            "f? a,b  if a then g end",
        ),
    ],
)
def test_functions_are_found(path, text, found):
    (function,) = syntax_of(path).read(path, text).functions
    body = text[slice(*function.body)].strip()
    assert f"{function.name} {','.join(function.parameters)} {function.result} {body}" == found


@pytest.mark.parametrize(
    ("tests", "value"),
    [
        ("assert add(1, 2) == 3", "3"),
        ("self.assertEqual(add([1], [2]), [1, 2])", "[1, 2]"),
        ("self.assertEqual('ab', add('a', 'b'))", "'ab'"),
        ("got = add(1, 2)\nassert got == 3", "3"),
        ("assert not add(x, y)", "False"),
        ("assert isinstance(add(x, y), str)", '""'),
        ("add(x, y)  # add(1, 1) == 2", "None"),
    ],
)
def test_the_first_guess_comes_from_the_tests(choose, tests, value):
    assert choose("", ADD, tests)[0].files == {"a.py": ADD.replace("a + b", value)}


def test_two_expected_values_leave_only_the_argument(choose):
    (mutant,) = choose("", ADD, "assert add(1, 0) == 1\nassert add(2, 0) == 2")
    assert mutant.description == "`return a` as the whole body of `add` in a.py"


def test_a_file_saved_on_windows_gives_the_same_mutants(choose):
    tests = "assert add(1, 2) == 3\n"
    saved = ("\ufeff" + text.replace("\n", "\r\n") for text in (ADD, tests))
    assert [each.files for each in choose("", *saved)] == [{"a.py": ADD.replace("a + b", "3")}]


@pytest.mark.parametrize(
    "after",
    [
        "def f(x):\n    return 2\n",
        "def f(x):\n    return LIMIT\n",
        "def f():\n    return g(1) + 1\n",
        "LIMIT = 2\n",
    ],
)
def test_a_solution_that_is_rightly_a_constant_is_only_undone_whole(choose, after):
    (mutant,) = choose("", after, "assert f(*args) == 2")
    assert mutant.files == mutant.control == {"a.py": ""}  # so it can never flag the task


OTHER = "def g(xs):\n    if xs:\n        n = len(xs)\n        return n * 2\n    return h(xs)\n"


@pytest.mark.parametrize(
    "beside",
    [
        OTHER.replace("    if", '    """One.\n\n    if two:\n        three\n    """\n    if'),
        OTHER.replace("    if", "    # one\n    # if two\n    # three\n    if"),
        OTHER.replace("g(xs)", "g(\n    xs: list,\n) -> int").replace("n =", "n: int ="),
        OTHER.replace("xs", "items"),
        OTHER.replace("    if", "    log.debug(1)\n    log.debug(2)\n    log.debug(3)\n    if"),
        "def g(xs):\n    if not xs:\n        return h(xs)\n    m = len(xs)\n    return 2 * m\n",
        "def g(xs):\n    return i(xs)\n\n" + OTHER.replace("def g", "def i"),
    ],
)
def test_prose_and_refactoring_are_never_undone(choose, beside):
    before = ADD.replace("+", "-") + OTHER
    mutants = choose(before, ADD + beside, "assert add(1, 2) == 3")
    assert mutants
    assert not [each.description for each in mutants if "undone" in each.description]


def test_a_function_for_each_platform_is_made_trivial_for_all(choose):
    one = "    def f(x):\n        return g(x)\n"
    text = f"if WINDOWS:\n{one}else:\n{one.replace('g', 'h')}"
    assert choose("", text, "assert f(1) == 2")[0].files["a.py"].count("return 2") == 2


def test_an_undone_branch_leaves_the_rest_of_its_chain_valid(choose):
    before = "def f(x):\n    if x == 1:\n        return 1\n"
    after = before.replace("if", "if x < 0:\n        g()\n        h()\n    elif")
    undone = choose(before, after, "f(1)")[-1]
    assert undone.files == {"a.py": before.replace("if", "if False: pass\n    elif")}


def test_an_undone_case_leaves_its_switch_valid(choose):
    before = "func f(x int) {\n\tswitch x {\n\tcase 1:\n\t\tg()\n\t}\n}\n"
    after = before.replace("\t}", "\tcase 2:\n\t\th()\n\t\ti()\n\tcase 3:\n\t\tj()\n\t}")
    undone = choose(before, after, "f(3)", "a.go")[-1]
    assert undone.files == {"a.go": before.replace("\t}", "\t\n\tcase 3:\n\t\tj()\n\t}")}


def test_a_rust_value_is_wrapped_as_the_result_type_says(choose):
    text = "fn f(x: u8) -> Result<Option<u8>, E> { g(x) }\n"
    first, *_ = choose("", text, "assert_eq!(f(1).unwrap(), Some(5));", "a.rs")
    assert first.description == "`return Ok(Some(5))` as the whole body of `f` in a.rs"
