import pytest
from support.programs import need
from support.tasks import Grader, make_task

ENDINGS = """\
require "minitest/autorun"
class CalcTest < Minitest::Test
  parallelize_me!
  def test_passes = refute_match(/bakeoff/, ENV["RUBYOPT"].to_s)
  def test_fails = assert_equal(5, 4)
  def test_raises = raise("no state")
  def test_skips = skip("later")
  def test_runs_another = refute(CalcTest.new("test_fails").run.passed?)
end
describe "calc" do
  it("adds") { pass }
  it("adds") { flunk }
end
"""


async def results(folder, text):
    need("ruby")
    files = {"workspace/test/calc_test.rb": text}
    task = make_task(folder / "t", files, command="ruby -w test/calc_test.rb", format="exit")
    tests = await (await Grader.open(folder)).tests(task)
    return {str(result.id).removeprefix("test/calc_test.rb::"): result for result in tests}


@pytest.mark.slow
async def test_every_ending_is_read(tmp_path):
    found = await results(tmp_path, ENDINGS)
    assert {name: result.outcome for name, result in found.items()} == {
        "CalcTest::test_passes": "passed",
        "CalcTest::test_fails": "failed",
        "CalcTest::test_raises": "error",
        "CalcTest::test_skips": "skipped",
        "CalcTest::test_runs_another": "passed",
        "calc::adds": "passed",
        "calc::adds #2": "failed",
    }
    assert "Expected: 5" in found["CalcTest::test_fails"].message


@pytest.mark.slow
async def test_a_file_that_does_not_load_fails_the_run(tmp_path):
    (failure,) = (await results(tmp_path, f'{ENDINGS}require "absent"\n')).values()
    assert failure.outcome == "load_failed" and "absent" in failure.message
