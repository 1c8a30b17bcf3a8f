"""CRuby's frames and waits, read from outside a real interpreter."""

import contextlib
import re
import subprocess

import pytest
from harness import started, wait_for
from runtimes import PROGRAMS, assert_survives_garbling, read_stacks, versions

pytestmark = pytest.mark.needs("ptrace", "perf-events")

PROGRAM = PROGRAMS / "ruby_threads.rb"
LINES = {line.rpartition(" # ")[2]: number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1)}


def own(name, comment):
    return f"{PROGRAM.name}!{name}:{LINES[comment]}:a"


def builtin(name):
    return f"[builtin]!{name}:0:r"


SLEEP = builtin("Kernel#sleep")
COLLECTOR = builtin("(garbage collection)")
IN_BLOCKS = [
    SLEEP,
    own("block (2 levels) in Shop.render_report", "map"),
    builtin("Array#map"),
    own("block in Shop.render_report", "map"),
    builtin("Array#each"),
    own("Shop.render_report", "each"),
]


class Program:
    def __init__(self, process):
        self.pid = process.pid
        self.tids = {role: int(tid) for role, tid in map(str.split, iter(process.stdout.readline, "\n"))}

    def stack(self, role, condition=lambda stack: stack.has("Kernel#sleep")):
        def find():
            return next((s for s in read_stacks(self.pid, 5) if s.tid == self.tids[role] and condition(s)), None)

        return wait_for(find, f"a stack of the thread '{role}'")


@contextlib.contextmanager
def running(ruby, *arguments):
    with started(ruby, *arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Program(process)
        finally:
            process.kill()


@pytest.fixture(scope="module", params=versions("ruby"))
def ruby(request):
    return request.param


@pytest.fixture(scope="module")
def blocked(ruby):
    with running(ruby, PROGRAM, "blocked") as program:
        yield program


def test_methods_have_their_class_and_line(blocked):
    stack = blocked.stack("holder")
    assert stack.script == [
        SLEEP,
        own("Napping#nap", "nap"),
        own("block (2 levels) in Shelf#hold", "hold"),
        builtin("Monitor#synchronize"),
        own("block in Shelf#hold", "hold"),
        builtin("Thread::Mutex#synchronize"),
        own("Shelf#hold", "lock"),
        own("block in Object#blocked", "start holder"),
    ]
    assert not stack.waits_for


def test_only_the_leaf_is_native(blocked):
    stack = blocked.stack("blocks")
    script = [*IN_BLOCKS, own("block in Object#blocked", "start blocks")]
    assert stack.quality == "whole" and stack.frames[-len(script):] == script
    assert stack.frames[0].startswith("libc.so") and stack.has("sleep_forever")


def test_a_fiber_has_a_stack_of_its_own(blocked):
    stack = blocked.stack("fiber")
    assert stack.script == [SLEEP, own("Shop.in_fiber", "fiber"), own("block (2 levels) in Object#blocked", "start fiber")]
    assert stack.quality == "whole"


def test_a_rescue_clause_is_named_for_its_method(blocked):
    assert blocked.stack("rescue").script[1] == own("rescue in Shop.recover", "rescue")


def test_the_standard_library_and_gems_are_told_from_the_application(blocked):
    assert re.fullmatch(r"timeout\.rb!Timeout\.timeout:[1-9]\d*:r", blocked.stack("library").script[2])
    assert blocked.stack("gem").script[1] == "long.rb!Object#long:302:p"


@pytest.mark.parametrize("role, what", [("mutex", "a Mutex"), ("monitor", "a Monitor")])
def test_a_lock_is_named_with_its_owner(blocked, role, what):
    stack = blocked.stack(role, lambda stack: stack.waits_for == what)
    assert stack.holder == blocked.tids["holder"]
    assert stack.script[1] == own(f"Shop.await_{role}", role)


def test_a_running_thread_keeps_the_regexp_engine_beneath_its_frames(ruby):
    with running(ruby, PROGRAM, "regex") as program:
        stack = program.stack("regex", lambda stack: stack.state == "on-cpu" and stack.has("!onig_search"))
    assert stack.script[:2] == [builtin("Regexp#match?"), own("Shop.validate_name", "match")]


def test_a_wait_for_the_gvl_names_the_holder(ruby):
    with running(ruby, PROGRAM, "spin") as program:
        for waiter, holder in ("first", "second"), ("second", "first"):
            stack = program.stack(waiter, lambda stack: stack.holder == program.tids[holder] and stack.has("Shop.count"))
            assert stack.waits_for == "the GVL" and own("Shop.spin", "spin") in stack.script


def test_a_collection_is_named_in_the_thread_that_does_it_and_in_one_that_waits(ruby):
    with running(ruby, PROGRAM, "collect") as program:
        collector = program.stack("first", lambda stack: COLLECTOR in stack.script and stack.has("GC.start"))
        second = program.tids["second"]
        waiter = program.stack("first", lambda stack: stack.holder == second and stack.waits_for != "the GVL")
    assert collector.script[:3] == [COLLECTOR, builtin("GC.start"), own("block in Shop.collect", "collect")]
    assert waiter.waits_for == "a garbage collection"


def test_a_forked_child_is_read(ruby):
    with running(ruby, PROGRAM, "forked") as program:
        program.pid = program.tids["child"]
        assert program.stack("child").script[:len(IN_BLOCKS)] == IN_BLOCKS


def has_yjit(ruby):
    return "+YJIT" in subprocess.run([ruby, "--yjit", "-v"], capture_output=True, text=True).stdout


@pytest.mark.parametrize("ruby", list(filter(has_yjit, versions("ruby"))), indirect=True)
def test_compiled_code_gives_the_same_frames(ruby):
    with running(ruby, "--yjit", PROGRAM, "blocked") as program:
        stack = program.stack("compiled")
    assert stack.quality == "whole" and stack.frames[0].startswith("libc.so")
    assert stack.frames[-6:-1] == [
        SLEEP,
        own("Shop.step", "step"),
        own("block in Shop.compiled", "compiled"),
        builtin("Integer#downto"),
        own("Shop.compiled", "compiled"),
    ]


def test_garbled_memory_does_no_harm(blocked):
    assert_survives_garbling(blocked.pid)
