"""Copies of programs with the guards built in."""

import contextlib
import ctypes
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from capabilities import need
from harness import FIXTURES, PERFGUARD, ROOT, SCRATCH, compiled, perfguard, started, wait_for
from living import children_of
from shapes import BOTH_STALLS, STALL_MS, Client, Subject, idle_and_stall, shape

AGENT = "libperfguard-agent.so"
PR_SET_CHILD_SUBREAPER = 36


def inject(profile, program, output, *options):
    done = perfguard("inject", "-p", profile, "-o", output, *options, program)
    assert done.returncode == 0, done.stderr
    return done.stderr


@functools.cache
def learned(program, load=Client.ask_ordinary, is_one_shot=False):
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    return Subject(folder, program, is_one_shot=is_one_shot).learn(load).profile


def witness():
    return shape("../inject/witness.c")


class Injected(Subject):
    """A server that has been learned, and whose copy is the one to run."""

    def __init__(self, folder, original, load=Client.ask_ordinary, options=(), **others):
        self.copy = folder / original.name
        super().__init__(folder, self.copy, **others)
        self.profile = learned(original, load, self.is_one_shot)
        self.said = inject(self.profile, original, self.copy, *options)
        self.environment = os.environ | {"PERFGUARD_STORE": str(self.store)}

    @contextlib.contextmanager
    def guarded(self):
        options = {"env": self.environment, "stdout": subprocess.DEVNULL}
        with self.log.open("w") as log, started(*self.command, stderr=log, **options) as self.process:
            with self.client() as client:
                yield client
        wait_for(lambda: not supervisors(self.store), "the supervisor to leave")

    def report(self, *launcher, **options):
        options.setdefault("env", self.environment)
        done = output_of(*launcher, self.copy, 0, **options)
        wait_for(lambda: not supervisors(self.store), "the supervisor to leave")
        return done


def output_of(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=60, check=False, **options)
    return done.returncode, done.stdout, done.stderr


def supervisors(store):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().split(b"\0")[1::2][:2] == [b"supervise", bytes(store)]:
                found.append(int(process.name))
    return found


def lint(path):
    """The complaints, less the numbers that differ between a file and its copy."""
    return sorted(re.sub(r"\d+", "", line) for line in output_of("eu-elflint", "--gnu-ld", path)[1].splitlines())


def changed_code(pid):
    """The executable mappings that are not just what their files hold. A page that was written is anonymous."""
    changed = []
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
        head = mapping.splitlines()[0].split()
        is_pure = len(head) > 5 and "memfd" not in head[5] and re.search(r"Anonymous: +0 kB", mapping)
        if "x" in head[1] and ("w" in head[1] or not is_pure):
            changed.append(head)
    return changed


BUILDS = {
    "pie": ["-Wl,-z,now"],
    "fixed, lazy, no build ID": ["-no-pie", "-fno-pie", "-Wl,--build-id=none", "-Wl,-z,lazy"],
    "fortified, no PLT, gold": ["-D_FORTIFY_SOURCE=2", "-Wno-unused-result", "-fno-plt", "-fcf-protection", "-fuse-ld=gold"],
    "lld": ["-fuse-ld=lld", "-g"],
}


def build(name):
    if name == "lld":
        need("ld.lld")
    return shape("single_loop.c", *BUILDS[name])


@pytest.mark.parametrize("name", BUILDS)
def test_a_copy_is_well_formed_and_still_reports_stalls_once_stripped(work, name):
    original = build(name)
    before = original.read_bytes()
    server = Injected(work, original)
    assert original.read_bytes() == before
    assert lint(server.copy) == lint(original)
    for tool in ("eu-strip", "strip"):
        assert output_of(tool, server.copy) == (0, "", "")
    server.check_stalls_are_reported_and_idleness_is_not()
    assert all(incident["stack"][-1] == "single_loop!_start" for incident in server.long_incidents())


def test_the_originals_debug_file_names_the_copys_frames(work):
    full, original = shape("single_loop.c", "-g", "-Wl,--no-export-dynamic"), work / "built" / "server"
    original.parent.mkdir()
    subprocess.run(["eu-strip", "-o", original, "-f", work / "server.debug", full], check=True)
    assert b"burn_cpu" not in original.read_bytes()
    server = Injected(work, original)
    with server.guarded() as client:
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS
    assert "requests.c" in output_of("gdb", "-batch", "-nx", "-ex", "info line burn_cpu", server.copy)[1]


def test_a_thread_is_unwound_when_it_blocks_in_a_guarded_function_with_a_frame_pointer(work):
    original = shape("single_loop.c", "-fno-omit-frame-pointer")
    server = Injected(work, original)
    profile = json.loads(server.profile.read_text())
    profile["guards"].append({"name": "take_nap", "at": f"0:{starts_of(original)['take_nap']:#x}"})
    (work / "more.json").write_text(json.dumps(profile))
    inject(work / "more.json", original, server.copy)
    with server.guarded() as client:
        idle_and_stall(client)
    computing, blocked = (incident["stack"] for incident in server.long_incidents())
    assert blocked[blocked.index("single_loop!take_nap") + 1:] == computing[computing.index("single_loop!answer"):]


def test_under_run_a_copy_gets_no_second_agent_or_supervisor(work):
    shutil.copy(SCRATCH / AGENT, work)
    launcher = ["env", f"PERFGUARD_STORE={work}/unused"]
    server = Injected(work, build("pie"), options=["--agent-dir", work], launcher=launcher)
    with Subject.guarded(server) as client:
        idle_and_stall(client)
        (pid,) = children_of(server.process.pid)
        assert str(work / AGENT) not in Path(f"/proc/{pid}/maps").read_text()
    assert server.stalls() == BOTH_STALLS and not (work / "unused").exists()


@pytest.mark.needs("ptrace")
def test_attach_leaves_a_copy_alone_once_its_supervisor_has_died(work):
    server = Injected(work, build("pie"))
    with server.guarded() as client:
        client.ask_ordinary()
        os.kill(*supervisors(server.store), signal.SIGKILL)
        wait_for(lambda: not supervisors(server.store), "the supervisor to die")
        done = perfguard("attach", "-p", server.profile, "-o", work / "second.db", server.process.pid)
        assert done.returncode == 2 and "whose supervisor has ended" in done.stderr
        client.ask_ordinary()


@pytest.mark.needs("mdwe")
def test_no_code_is_written(work):
    confine = compiled("safety/confine.c")
    server = Injected(work, build("pie"), launcher=[confine, "mdwe", "--"])
    with server.guarded() as client:
        idle_and_stall(client)
        assert changed_code(server.process.pid) == []
    assert server.stalls() == BOTH_STALLS
    preloaded = Subject(work, build("pie"))
    preloaded.profile = server.profile
    with preloaded.guarded() as client:
        client.ask_ordinary()
        child = Path(f"/proc/{preloaded.process.pid}/task/{preloaded.process.pid}/children").read_text()
        assert changed_code(int(child)), "the check must notice the patches of run"


def test_stacks_are_taken_where_perf_events_are_refused(work):
    launcher = [compiled("safety/confine.c"), "refuse=perf_event_open", "--"]
    Injected(work, build("pie"), launcher=launcher).check_stalls_are_reported_and_idleness_is_not()


def test_without_the_variable_nothing_is_loaded_or_started(work):
    server = Injected(work, witness())
    for environment in ({}, {"PERFGUARD_STORE": ""}):
        calls = [output_of("strace", "-f", program, 0, env=environment)[2] for program in (witness(), server.copy)]
        original, copy = (re.findall(r"^\w+(?=\()", trace, re.MULTILINE) for trace in calls)
        assert "exit_group" in copy and copy == original
        assert server.report(env=environment) == output_of(witness(), 0)


@pytest.mark.parametrize("adopts_orphans", [False, True])
def test_the_program_sees_no_child_signal_or_descriptor(work, adopts_orphans):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, adopts_orphans, 0, 0, 0)

    server = Injected(work, witness())
    assert server.report(preexec_fn=prepare) == output_of(witness(), 0, preexec_fn=prepare)
    assert server.store.exists()


def test_a_program_that_runs_itself_again_keeps_its_supervisor(work):
    server = Injected(work, witness())
    server.command = [server.copy, 0, server.copy, 0, *server.command]
    with server.guarded() as client:
        idle_and_stall(client)
        assert len(supervisors(server.store)) == 1
    assert server.stalls() == BOTH_STALLS


@pytest.mark.needs("setuid")
def test_a_program_that_gains_privileges_ignores_the_variable(work):
    server = Injected(work, witness())
    work.chmod(0o777)
    server.copy.chmod(0o4755)
    assert server.report(user="nobody") == output_of(witness(), 0)
    assert not server.store.exists()
    server.copy.chmod(0o755)
    server.report(user="nobody")
    assert server.store.exists()


def test_the_agent_is_found_where_it_is_shipped_and_its_absence_does_no_harm(work):
    server = Injected(work, witness(), options=["--agent-dir", "$ORIGIN/lib"])
    usual = output_of(witness(), 0)[:2]
    (work / "lib").mkdir()
    for complaint, remedy in (("cannot load $ORIGIN/lib/" + AGENT, SCRATCH / AGENT), ("no perfguard beside", PERFGUARD)):
        *behaviour, said = server.report()
        assert tuple(behaviour) == usual and complaint in said and not server.store.exists()
        shutil.copy(remedy, work / "lib")
    assert server.report() == (*usual, "") and server.store.exists()

    *behaviour, said = server.report(env={"PERFGUARD_STORE": str(work / "missing" / "store")})
    assert tuple(behaviour) == usual and "cannot write the store" in said and "goes unguarded" in said


def test_a_complaint_that_nobody_reads_does_not_kill_the_program(work):
    server = Injected(work, witness(), options=["--agent-dir", "$ORIGIN/lib"])
    (work / "lib").mkdir()
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as broken:
        run = functools.partial(subprocess.run, stdout=subprocess.DEVNULL, stderr=broken, timeout=30)
        usual = run([witness(), "0"]).returncode
        assert usual >= 0 and run([server.copy, "0"], env=server.environment).returncode == usual
        shutil.copy(SCRATCH / AGENT, work / "lib")  # Now it is the agent that complains, of the missing perfguard.
        assert run([server.copy, "0"], env=server.environment).returncode == usual


@pytest.mark.quick
def test_a_daemon_is_guarded(work):
    server = Injected(work, shape("daemon.c"))
    with server.guarded() as client:
        pid = client.query("pid")
        try:
            idle_and_stall(client)
        finally:
            os.kill(pid, signal.SIGTERM)
    assert server.stalls() == BOTH_STALLS


def test_threads_that_end_after_one_request_are_judged(work):
    Injected(work, shape("thread_per_request.c"), is_one_shot=True).check_stalls_are_reported_and_idleness_is_not()


def ask_throws(client):
    client.ask_ordinary(("sum", "throw", "jump"))


def test_exceptions_cross_guards(work):
    server = Injected(work, shape("unwinding.cc", compiler="g++"), ask_throws)
    with server.guarded() as client:
        ask_throws(client)
        idle_and_stall(client)
    assert server.stalls() == BOTH_STALLS


def starts_of(program):
    return {name: int(address, 16) for address, name in re.findall(r"(\w+) T (\w+)", output_of("nm", program)[1])}


def profile_with_guards(program, functions, path):
    """Guards whichever functions a test likes. The first is also a marker."""
    build_id = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", program)[1])[1]
    profile = json.loads((ROOT / "tests/fuzz/seeds/profile/sample.json").read_text())
    profile["modules"][0] |= {"path": str(program), "id": build_id}
    profile["modules"][1]["path"] = "/unused"
    profile["guards"] = [{"name": name, "at": f"0:{starts_of(program)[name]:#x}"} for name in functions]
    profile["loops"][0] |= {"starts_at_wait": False, "by_hand": True, "waits": []}
    profile["loops"][0]["markers"][0]["callees"] = profile["guards"][:1]
    path.write_text(json.dumps(profile))
    return path


@pytest.mark.parametrize("flags", [["-fno-omit-frame-pointer", "-no-pie"], ["-fcf-protection", "-Wl,-z,shstk"]])
def test_gdb_and_exceptions_unwind_trampolines(work, flags):
    original, copy = compiled("patching/throws.cc", *flags, compiler="g++"), work / "throws"
    functions = ["catches", "cleans_up", "calls_at_once", "parse"]
    said = inject(profile_with_guards(original, functions, work / "profile.json"), original, copy)
    assert ("shadow stack" in said) == ("-fcf-protection" in flags) and "SHSTK" not in output_of("readelf", "-n", copy)[1]
    lengths = []
    for store in ("", work / "store"):
        environment = os.environ | {"PERFGUARD_STORE": str(store), "FUNCTIONS": " ".join(functions)}
        assert output_of(copy, input="1 3 x", env=environment) == output_of(original, input="1 3 x")
        debugger = ["gdb", "-batch", "-nx", "-x", FIXTURES / "inject/steps.py"]
        _, shown, errors = output_of(*debugger, copy, input="1", env=environment)
        steps = [tuple(line.split()[1:]) for line in shown.splitlines() if line.startswith("STEP")]
        assert set(steps) == {(function, "True", "main") for function in functions}, shown + errors
        lengths.append(len(steps))
    assert lengths[0] < lengths[1], "with a store, the trampolines do their work too"
    wait_for(lambda: not supervisors(store), "the supervisor to leave")


def test_a_program_that_waits_inside_stdio_is_refused_or_warned_of(work):
    original, profile = build("pie"), json.loads(learned(build("pie")).read_text())
    libc = next(i for i, module in enumerate(profile["modules"]) if "libc.so" in module["path"])
    for wait, status, complaint in [
        ({"frames": [{"returns_to": f"{libc}:0x1000", "offset": 0}]}, 2, "waits inside the C library"),
        ({"fd": 0}, 0, "every pause will be reported"),
    ]:
        profile["loops"][0]["waits"] = [{"call": "read", "starts_unit": True} | wait]
        (work / "profile.json").write_text(json.dumps(profile))
        done = perfguard("inject", "-p", work / "profile.json", "-o", work / "copy", original)
        assert (done.returncode, complaint in done.stderr) == (status, True), done.stderr


def ask_plugin(client):
    client.ask("load", 1)
    client.ask_ordinary(("sum", "plugin"))


def test_a_library_has_its_guards_once_it_is_injected_too(work):
    plugin = compiled("shapes/plugin.c", "-shared", "-fPIC")
    host = shape("plugin_host.c", f"-Wl,--enable-new-dtags,-rpath,$ORIGIN:{plugin.parent}")
    server = Injected(work, host, ask_plugin)
    # Either the plug-in's function or its caller could guard the type. Make it the former.
    profile = json.loads(server.profile.read_text())
    module = [module["path"] for module in profile["modules"]].index(str(plugin))
    guard = next(guard for guard in profile["guards"] if guard["name"] in ("call_plugin", "plugin_handle"))
    guard["at"] = f"{module}:{starts_of(plugin)['plugin_handle']:#x}"
    (work / "moved.json").write_text(json.dumps(profile))
    said = inject(work / "moved.json", host, server.copy)
    assert f"{plugin} holds" in said and "or go untyped: " + guard["name"] in said, said

    for is_injected in (False, True):
        if is_injected:
            inject(work / "moved.json", plugin, work / "plugin")
            assert lint(work / "plugin") == lint(plugin)
        with server.guarded() as client:
            ask_plugin(client)
            client.ask("plugin", -STALL_MS)
            ask_plugin(client)
    seen = [(incident["type"], incident["culprit"]) for incident in server.long_incidents()]
    assert seen == [(None, "plugin!plugin_stall"), (guard["name"], "plugin!plugin_stall")]


def test_bad_input_is_refused_and_nothing_is_written(work):
    original = Path(shutil.copy(build("pie"), work))
    profile, copy, new = learned(build("pie")), work / "copy", work / "new"
    inject(profile, original, copy)
    (work / "alias").symlink_to(original)
    (work / "signed").write_bytes(original.read_bytes() + b"signature")
    (work / "bare").write_bytes(original.read_bytes()[:60] + bytes(4) + original.read_bytes()[64:])
    libc = next(module["path"] for module in json.loads(profile.read_text())["modules"] if "libc.so" in module["path"])
    for arguments, complaint in [
        (["-o", new, copy], "already has guards built in"),
        (["-o", new, shape("single_loop.c", "-O1")], "another build"),
        (["-o", new, "/bin/true"], "is not one of those builds"),
        (["-o", new, libc], "no guard in"),
        (["-o", new, profile], "not an ELF file"),
        (["-o", new, work / "signed"], "data after its last section"),
        (["-o", new, work / "bare"], "section headers"),
        (["-o", original, original], "is the input"),
        (["-o", work / "alias", original], "is the input"),
        (["-o", profile, original], "is the profile"),
        (["-o", work / "missing" / "new", original], "cannot write"),
        (["-o", new, "--agent-dir", "lib", original], "full path"),
        ([original], "name the copy"),
    ]:
        done = perfguard("inject", "-p", profile, *arguments)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr
    assert not new.exists() and original.read_bytes() == build("pie").read_bytes()
