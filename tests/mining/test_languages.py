"""Mining with no flags, test by test. Each change adds `double`, and its new test does not load
before it, which takes the old test of `add` down too."""

from typing import NamedTuple

import pytest
from support.mining import FAIR, History, listed, reasons, scores
from support.programs import need


class Sample(NamedTuple):
    programs: str
    start: dict
    change: dict
    fixed: list
    kept: list


def sample(programs, files, fixed, kept):
    """In `files`, the text between « and » is what the change adds."""
    start = {
        path: "".join(part.rpartition("»")[2] for part in text.split("«"))
        for path, text in files.items()
    }
    change = {path: text.replace("«", "").replace("»", "") for path, text in files.items()}
    start = {path: text for path, text in start.items() if text}
    return Sample(programs, start, change, fixed, kept)


SAMPLES = {
    "unittest": sample(
        "python",
        {
            "calc.py": "def add(a, b): return a + b\n«def double(a): return 2 * a\n»",
            "test_calc.py": "import unittest\nfrom calc import add«, double»\n"
            "class Calc(unittest.TestCase):\n"
            "    def test_add(self): self.assertEqual(add(1, 2), 3)\n"
            "«    def test_double(self): self.assertEqual(double(2), 4)\n»",
        },
        ["test_calc.py::Calc::test_double"],
        ["test_calc.py::Calc::test_add"],
    ),
    "go": sample(
        "go",
        {
            "go.mod": "module example.org/calc\n\ngo 1.19\n",
            "calc.go": "package calc\nfunc Add(a, b int) int { return a + b }\n"
            "«func Double(a int) int { return 2 * a }\n»",
            "calc_test.go": 'package calc\nimport "testing"\n«import "os"\n»'
            "func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }\n"
            '«func TestDouble(t *testing.T) { four, _ := os.ReadFile("testdata/four"); '
            "if Double(2) != len(four) { t.Fail() } }\n»",
            "testdata/four": "«1234»",
            # Here the new test panics, so that the old one does not start.
            "div/div.go": "package div\n"
            "func Div(a, b int) int { «if b == 0 { return 0 }; »return a / b }\n",
            "div/div_test.go": 'package div\nimport "testing"\n'
            "«func TestZero(t *testing.T) { Div(1, 0) }\n»"
            "func TestOne(t *testing.T) { Div(1, 1) }\n",
        },
        ["calc_test.go::TestDouble", "div/div_test.go::TestZero"],
        ["calc_test.go::TestAdd", "div/div_test.go::TestOne"],
    ),
    "cmake": sample(
        "cmake cc",
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(calc C)\n"
            "enable_testing()\nadd_library(calc calc.c)\n"
            "add_executable(test_add tests/add.c)\ntarget_link_libraries(test_add calc)\n"
            "add_test(NAME add COMMAND test_add)\n"
            "«add_executable(test_twice tests/twice.c)\ntarget_link_libraries(test_twice calc)\n"
            "add_test(NAME twice COMMAND test_twice)\n»",
            "calc.c": "int add(int a, int b) { return a + b; }\n"
            "«int twice(int a) { return 2 * a; }\n»",
            "tests/add.c": "int add(int, int); int main(void) { return add(1, 2) != 3; }\n",
            "tests/twice.c": "«int twice(int); int main(void) { return twice(2) != 4; }\n»",
        },
        ["twice"],
        ["add"],
    ),
    "rspec": sample(
        "rspec",
        {
            "lib/calc.rb": "def add(a, b) = a + b\n",
            "lib/double.rb": "«def double_of(a) = 2 * a\n»",
            ".rspec": "--require spec_helper\n",
            "spec/spec_helper.rb": "require 'calc'\n«TWO = 2\n»",
            "spec/fixtures/four": "«1234»",
            "spec/calc_spec.rb": "«require 'double'\n»describe 'calc' do\n"
            "  it('adds') { expect(add(1, 2)).to eq(3) }\n"
            "«  it('doubles') { expect(double_of(TWO)).to eq(File.size('spec/fixtures/four')) }\n»"
            "end\n",
        },
        ["spec/calc_spec.rb::calc::doubles"],
        ["spec/calc_spec.rb::calc::adds"],
    ),
    "minitest": sample(
        "ruby rake",
        {
            "Rakefile": "require 'rake/testtask'\n"
            "Rake::TestTask.new { _1.pattern = 'test/*_test.rb' }\n",
            "lib/calc.rb": "def add(a, b) = a + b\n",
            "lib/double.rb": "«def double(a) = 2 * a\n»",
            "test/calc_test.rb": "require 'minitest/autorun'\nrequire 'calc'\n«require 'double'\n»"
            "describe 'calc' do\n«  it('doubles') { assert_equal 4, double(2) }\n»"
            "  it('adds') { assert_equal 3, add(1, 2) }\nend\n",
        },
        ["test/calc_test.rb::calc::doubles"],
        ["test/calc_test.rb::calc::adds"],
    ),
}


@pytest.mark.slow
@pytest.mark.usefixtures("no_strength_check")
@pytest.mark.parametrize("case", SAMPLES.values(), ids=list(SAMPLES))
async def test_only_the_new_tests_are_to_be_fixed(case):
    for program in case.programs.split():
        need(program)
    history = History(case.start)
    history.commit("Double a number", case.change)
    assert reasons(await history.mine(test_command=None)) == {"Double a number": None}
    task = history.task()
    assert listed(task) == {"fail_to_pass": case.fixed, "pass_to_pass": case.kept}
    solution = {path.stem for path in (task / "solution").rglob("*") if path.is_file()}
    assert solution and solution <= {"calc", "double", "div"}
    assert scores(await history.bench()) == FAIR
