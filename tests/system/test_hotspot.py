"""Java's frames, read from outside."""

import contextlib
import subprocess
import zipfile

import pytest
from harness import started, wait_for
from runtimes import PROGRAMS, assert_survives_garbling, read_stacks, versions

pytestmark = [pytest.mark.needs("ptrace", "perf-events"), pytest.mark.parametrize("java", versions("java"))]

LAMBDA = "[builtin]!com.example.Shop$$Lambda.run:0:r"
TIERS = {"interpreter": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=1"], "c2": ["-XX:-TieredCompilation"]}


def shop(method, line):
    return f"Shop.java!com.example.Shop.{method}:{line}:a"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    subprocess.run(["javac", "--release", "17", "-d", folder, *(PROGRAMS / "hotspot").glob("*.java")], check=True)
    library = folder / "WEB-INF/lib/library.jar"
    library.parent.mkdir(parents=True)
    with zipfile.ZipFile(library, "w") as jar:
        jar.write(folder / "org/library/Library.class", "org/library/Library.class")

    @contextlib.contextmanager
    def run(java, work, *flags):
        command = [java, "-Xmx64m", "-XX:-UsePerfData", *flags, "-cp", f"{library}:{folder}", "com.example.Shop", work]
        with started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout.readline() == b"ready\n"
            yield process.pid

    return run


def find(pid, condition):
    return wait_for(lambda: next(filter(condition, read_stacks(pid, 5)), None), "such a stack")


def resting_in(pid, method):
    return find(pid, lambda stack: stack.has(f".{method}:") and stack.has("Unsafe.park") and stack.state == "blocked")


# With -Xcomp, a method is compiled before its first call.
@pytest.mark.parametrize("tier", TIERS)
def test_a_running_thread_has_its_lines_in_each_tier(java, running, tier):
    compiled = ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,com.example.Shop::*"]
    with running(java, "spin", *compiled, *TIERS[tier]) as pid:
        stack = find(pid, lambda stack: stack.frames[:1] == [shop("mix", 16)])
    assert stack.script == [shop("mix", 16), shop("price", 21), shop("spin", 25), shop("main", 137)]
    assert stack.quality == "whole" and stack.has("libjli.so!")


# A tiny recursive method spends much of its time with half a frame.
@pytest.mark.parametrize("tier", TIERS)
def test_a_thread_caught_in_a_prologue_or_an_epilogue_keeps_its_callers(java, running, tier):
    stacks = []

    def has_enough():
        stacks.extend(stack for stack in read_stacks(pid, 50) if stack.tid == tid)
        return len(stacks) >= 150

    with running(java, "recurse", *TIERS[tier]) as pid:
        tid = find(pid, lambda stack: stack.has(".descend:")).tid
        wait_for(has_enough, "enough stacks")
    for stack in stacks:
        *descents, loop, main = stack.script
        assert "Shop.recurse:" in loop and main == shop("main", 138) and stack.quality == "whole"
        assert len(descents) <= 12 and set(descents) <= {shop("descend", 29), shop("descend", 0)}


@pytest.mark.parametrize("flags", [[], ["-Xcomp", "-XX:TieredStopAtLevel=1"]], ids=["interpreted", "compiled"])
def test_a_blocked_thread_is_followed_through_native_methods_a_library_and_the_vm(java, running, flags):
    with running(java, "block", *flags) as pid:
        reader = find(pid, lambda stack: stack.has("Shop.read:") and stack.has("readBytes") and stack.state == "blocked")
        initializer = resting_in(pid, "<clinit>")
    assert reader.script[0] == "FileInputStream.java!java.io.FileInputStream.readBytes:0:r"
    start = reader.script.index(shop("read", 38))
    assert reader.script[start + 1:start + 3] == [LAMBDA, "Library.java!org.library.Library.call:5:p"]
    assert reader.script[-1].startswith("Thread.java!java.lang.Thread.run:")
    assert initializer.script[2:6] == [
        shop("rest", 45),
        "Shop.java!com.example.Shop$Stuck.<clinit>:106:a",
        "Shop.java!com.example.Shop$Initializer.touch:100:a",
        LAMBDA,
    ]
    assert reader.quality == initializer.quality == "whole" and not reader.waits_for and not initializer.waits_for


# A JVM that lacks one of these flags runs without it.
@pytest.mark.parametrize(
    "flags",
    [["-XX:LockingMode=1", "-XX:-UseCompressedOops"], ["-XX:LockingMode=2"], ["-XX:+UseCompactObjectHeaders"]],
    ids=["stack-locked", "lightweight", "compact"],
)
def test_a_wait_for_a_lock_names_its_owner(java, running, flags):
    with running(java, "block", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UnlockExperimentalVMOptions", *flags) as pid:
        for lock, what in ("Fresh", "a monitor"), ("Inflated", "a monitor"), ("Lock", "a java.util.concurrent lock"):
            waiter = find(pid, lambda stack: stack.has(f".want{lock}:") and stack.waits_for == what)
            assert waiter.holder == resting_in(pid, f"hold{lock}").tid


def test_a_collection_is_named_in_the_thread_that_asked_and_in_one_that_it_stopped(java, running):
    with running(java, "collect") as pid:
        asker = find(pid, lambda stack: stack.has("Shop.collect:") and stack.waits_for == "a garbage collection")
        stopped = find(pid, lambda stack: stack.has("Shop.spin:") and stack.waits_for == "a garbage collection")
    assert asker.script[-2:] == [shop("collect", 118), shop("main", 140)]
    assert asker.quality == stopped.quality == "whole"


def test_a_failed_allocation_waits_for_a_collection(java, running):
    with running(java, "allocate", "-XX:+UseSerialGC") as pid:
        stack = find(pid, lambda stack: stack.has("Shop.allocate:") and stack.waits_for == "a garbage collection")
    assert stack.script == [shop("allocate", 123), shop("main", 141)]


def test_another_pause_is_a_safepoint(java, running):
    with running(java, "inspect") as pid:
        for method in "Shop.spin:", "Thread.dumpThreads:":
            assert find(pid, lambda stack: stack.has(method) and stack.waits_for == "a safepoint").quality == "whole"


def test_garbled_memory_does_no_harm(java, running):
    with running(java, "everything") as pid:
        assert_survives_garbling(pid)
