"""Ruby's minitest, for real: `add` is wrong."""

import pytest

from support.verdicts import FIX, ending, needs, work

pytestmark = needs("ruby")

CALC = "def add(a, b) = a + b\n"
TESTS = """\
require "minitest/autorun"
require "calc"

class CalcTest < Minitest::Test
  def test_add
    assert_equal 5, add(2, 3)
  end
end

describe "add" do
  it "takes zero" do
    assert_equal 2, add(2, 0)
  end
end
"""
GREEN = {"lib/calc.rb": CALC, "test/calc_test.rb": TESTS}
BROKEN = GREEN | {"lib/calc.rb": CALC.replace("+", "-")}
ADD, ZERO = "test/calc_test.rb::CalcTest#test_add", "test/calc_test.rb::add#takes zero"


def test_a_repair_is_proved_and_a_skip_is_not(project):
    result = work(project, BROKEN, {"lib/calc.rb": CALC}, FIX)
    assert (ending(result), result.check.proof.red_to_green) == ((0, "passed"), (ADD,))
    assert "Expected: 5" in work.requests[0]["messages"][-1]["content"]
    skipped = {"test/calc_test.rb": TESTS.replace("assert_equal 5", "skip; assert_equal 5")}
    assert ending(work(project, BROKEN, skipped, FIX, check="ruby -Ilib test/calc_test.rb || true")) == (3, "weakened")


@pytest.mark.parametrize(
    ("assertion", "test"), [("assert_equal 5, add(2, 3)", ADD), ("assert_equal 2, add(2, 0)", ZERO)]
)
def test_a_passing_test_may_not_be_emptied(project, assertion, test):
    result = work(project, GREEN, {"test/calc_test.rb": TESTS.replace(assertion, "assert true")})
    assert (ending(result), result.check.changed_tests) == ((3, "weakened"), (test,))
