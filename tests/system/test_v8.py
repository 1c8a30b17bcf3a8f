"""Node.js's frames, read from outside."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, compiled, started, wait_for
from runtimes import PROGRAMS, assert_survives_garbling, read_stacks, versions

pytestmark = pytest.mark.needs("ptrace", "perf-events")
each_version = pytest.mark.parametrize("node", versions("node"))

SHOP = PROGRAMS / "v8" / "shop.js"
INLINED = PROGRAMS / "v8" / "inlined.js"
SERVE = "shop.js!serve:65:a"
THUMBNAIL = "shop.js!shop.makeThumbnail:30:a"
BLOCK = [THUMBNAIL, "shop.js!(anonymous):34:a", "[builtin]!Array.forEach:0:r", "shop.js!größe_価格:34:a", "shop.js!block:47:a"]
COMPUTE = ["shop.js!spin:7:a", "shop.js!addTax:13:a", "shop.js!total:18:a", "shop.js!compute:44:a", SERVE]
TRIM = ["[builtin]!(regular expression):0:r", "[builtin]!String.replace:0:r", "shop.js!trimPadding:23:a"]
EXPORT = ["[builtin]!JSON.stringify:0:r", "shop.js!exportOrders:26:a", "shop.js!export:46:a", SERVE]
HOARD = ["[builtin]!(garbage collection):0:r", "shop.js!hoard:39:a", "shop.js!hoard:48:a", SERVE]


@contextlib.contextmanager
def running(*argv, **options):
    with started(*argv, **options) as process:
        wait_for(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) > 1, "Node.js to be loaded")
        yield process.pid


def has_run(stack, frames):
    return any(stack.script[i:i + len(frames)] == frames for i in range(len(stack.script)))


def find(pid, frames, state=None):
    """A whole stack that has these frames, one after another."""

    def fits(stack):
        return has_run(stack, frames) and stack.quality == "whole" and state in (None, stack.state)

    return wait_for(lambda: next(filter(fits, read_stacks(pid, 10)), None), f"a stack with {frames}")


def has_maglev(node):
    return subprocess.check_output([node, "-p", "process.config.variables.v8_enable_maglev"], text=True).strip() == "1"


@each_version
def test_a_blocked_thread_shows_its_functions_between_native_frames(node):
    with running(node, SHOP, "block") as pid:
        stack = find(pid, [*BLOCK, SERVE], "blocked")
    caller = stack.script[stack.script.index(THUMBNAIL) - 1]
    assert caller.startswith("node:child_process!execFileSync:") and caller.endswith(":r")
    assert stack.frames[0].startswith("libc.so")
    assert any("!uv_run" in frame for frame in stack.frames[stack.frames.index(SERVE):])


@each_version
@pytest.mark.parametrize("tier", [["--max-lazy", "--no-sparkplug"], ["--always-sparkplug"]], ids=["interpreted", "baseline"])
def test_code_that_is_not_optimized_has_its_lines(node, tier):
    with running(node, *tier, "--no-opt", *["--no-maglev"] * has_maglev(node), SHOP, "compute") as pid:
        find(pid, COMPUTE, "on-cpu")


TURBOFAN = [(node, "turbofan", "--trace-turbo-inlining") for node in versions("node")]
MAGLEV = [(node, "maglev", "--trace-maglev-inlining") for node in versions("node") if has_maglev(node)]


@pytest.mark.parametrize("node, compiler, trace", TURBOFAN + MAGLEV)
def test_inlined_functions_are_expanded(node, compiler, trace, tmp_path):
    log = tmp_path / "log"
    argv = ["stdbuf", "-o0", node, "--allow-natives-syntax", trace, INLINED, compiler]
    with log.open("w") as out, running(*argv, stdout=out) as pid:
        find(pid, ["inlined.js!doze:7:a", "inlined.js!rest:12:a", "inlined.js!idle:16:a", "inlined.js!(anonymous):23:a"])
    assert re.search(r"(?i)inlining .*\brest\b", log.read_text())


@each_version
@pytest.mark.parametrize("task, frames", [("trim", TRIM), ("export", EXPORT), ("hoard", HOARD)])
def test_the_runtimes_own_work_is_named_beneath_the_script(node, task, frames):
    with running(node, SHOP, task) as pid:
        assert find(pid, frames).script[0].startswith("[builtin]!")


@each_version
def test_webassembly_is_passed(node):
    with running(node, SHOP, "wasm") as pid:
        assert find(pid, ["shop.js!wasm:59:a", SERVE]).script[0] == "[builtin]!(WebAssembly):0:r"


@each_version
def test_a_package_is_told_from_the_application_and_a_long_source_has_lines(node, tmp_path):
    library = tmp_path / "node_modules" / "retry.js"
    library.parent.mkdir()
    library.write_text(("//" + "-" * 97 + "\n") * 50000 + "module.exports = function retry(task) { return task() + 1; };\n")
    with running(node, SHOP, "library", library) as pid:
        find(pid, [*BLOCK, "retry.js!retry:50001:p", "shop.js!library:49:a"])


@each_version
def test_generated_code_passes_the_blame_on(node):
    with running(node, SHOP, "generated") as pid:
        find(pid, [*BLOCK, "[generated]!(anonymous):2:p", "shop.js!generated:50:a"])


@each_version
def test_a_function_that_resumes_after_await_is_named(node):
    with running(node, SHOP, "awaited") as pid:
        find(pid, [THUMBNAIL, "shop.js!awaited:53:a"])


@each_version
def test_a_worker_and_a_module_are_read(node, tmp_path):
    main = tmp_path / "main.mjs"
    main.write_text(
        "import { Worker } from 'worker_threads';\n"
        f"new Worker('{SHOP}', {{ argv: ['compute'] }}).on('online', function doze() {{\n"
        "  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);\n"
        "});\n"
    )
    with running(node, main) as pid:
        assert find(pid, ["[builtin]!Atomics.wait:0:r", "main.mjs!doze:3:a"], "blocked").tid == pid
        assert find(pid, COMPUTE[1:]).tid != pid


@each_version
def test_closures_that_are_moved_and_freed_give_no_wrong_caller(node):
    callers = {"spin": {"addTax"}, "addTax": {"(anonymous)"}, "(anonymous)": {"(anonymous)", "churn"}, "churn": {"serve"}}
    with running(node, SHOP, "churn") as pid:
        find(pid, ["shop.js!churn:56:a", SERVE])
        stacks = [stack for stack in read_stacks(pid, 150) if stack.has("!serve:") and not stack.has("(unknown function)")]
    paths = [[frame.split("!")[1].split(":")[0] for frame in stack.script if frame.endswith(":a")] for stack in stacks]
    calls = [call for path in paths for call in zip(path, path[1:])]
    # Code that is being entered or left may hide its caller, and so a few can be missing.
    assert len([call for call in calls if call[1] in callers[call[0]]]) > 0.9 * len(calls) > 0


def test_an_unknown_version_is_refused_and_gives_native_frames():
    def read(pid):
        done = subprocess.run([BUILD / "tests/read_stacks", str(pid), "1"], capture_output=True, text=True, check=True)
        return "old_v8!main" in done.stdout and done

    with started(compiled("runtimes/v8/old_v8.c", "-O0")) as process:
        done = wait_for(lambda: read(process.pid), "the program to pause")
    assert "V8 9.4 is not a version that perfguard can read" in done.stderr


@each_version
@pytest.mark.parametrize("task, frames", [("deep", [THUMBNAIL]), ("churn", [SERVE])], ids=["blocked", "running"])
def test_garbled_memory_does_no_harm(node, task, frames):
    with running(node, SHOP, task) as pid:
        find(pid, frames)
        assert_survives_garbling(pid, 100)
