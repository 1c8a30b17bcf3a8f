"""The agent never reads a stack that the program has unmapped."""

from harness import perfguard
from shapes import shape


def test_unit_may_start_on_a_stack_that_is_then_unmapped(work):
    program, profile = shape("coroutines.c"), work / "profile.json"
    learned = perfguard("learn", "--unit", "convert_item", "-o", profile, "--", program)
    assert (learned.returncode, learned.stdout) == (0, "500500000\n"), learned.stderr
    done = perfguard("run", "-p", profile, "-o", work / "incidents.db", "--", program)
    assert (done.returncode, done.stdout) == (0, "500500000\n"), done.stderr
