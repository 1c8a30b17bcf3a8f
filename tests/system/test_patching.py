"""Under `learn` every safe site is patched, and a program must still compute just what it did."""

import struct
import subprocess
from pathlib import Path

import pytest
from harness import FIXTURES, PERFGUARD, ROOT, compiled, perfguard, started, wait_for

WORKLOADS = FIXTURES / "patching"
ENDBR64, JUMP, ET_EXEC = bytes.fromhex("f30f1efa"), 0xE9, 2


def output_of(*argv, **options):
    return subprocess.run(argv, capture_output=True, check=True, **options).stdout


def exported_functions(module):
    rows = (line.split() for line in output_of("nm", "-D", "--defined-only", module, text=True).splitlines())
    return {name: int(address, 16) for address, kind, name in rows if kind == "T"}


def patched_entries(pid, module, functions):
    """For each function that has room, whether its entry in the process's memory jumps to code that is in no file."""
    rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    spans = [(range(*(int(edge, 16) for edge in row[0].split("-"))), row[1], row[5:]) for row in rows]
    stubs = [span for span, access, path in spans if "x" in access and not path]
    starts = [span.start for span, _, path in spans if path == [str(module)]]
    if not starts:
        return {}
    with module.open("rb") as file:
        bias = 0 if file.read(17)[16] == ET_EXEC else starts[0]
    entries = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for name, address in functions.items():
            memory.seek(bias + address)
            code = memory.read(9)
            skip = len(ENDBR64) if code.startswith(ENDBR64) else 0
            opcode, distance = struct.unpack_from("<Bi", code, skip)
            # A jump that would straddle 16 bytes is refused, and code built for size has many such entries.
            if (address + skip) % 16 + 5 <= 16:
                entries[name] = opcode == JUMP and any(bias + address + skip + 5 + distance in span for span in stubs)
    return entries


def check_unchanged(work, argv, workload, module=None, must_patch=None):
    """The program waits for its workload on standard input, and meanwhile its code is read."""
    module = Path(module or argv[0]).resolve()
    functions = exported_functions(module)
    expected = output_of(*argv, input=workload)
    assert len(expected) > 500

    def is_patched():
        entries = patched_entries(pid, module, functions)
        patched = {name for name, has_jump in entries.items() if has_jump}
        return must_patch <= patched if must_patch else len(patched) > 0.95 * len(entries) > 100

    # So long a trace never gives way to the few guards. An interpreter is traced only if a unit is named.
    learn = [PERFGUARD, "learn", "--trace", 3600, "--unit", "main", "-o", work / "profile.json", "--"]
    launcher = ["sh", "-c", """sh -c 'echo $$; exec "$@"' sh "$@"; echo "status $?" """, "sh"]
    with started(*learn, *launcher, *argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as learner:
        pid = int(learner.stdout.readline())
        wait_for(lambda: Path(f"/proc/{pid}/exe").resolve() == Path(argv[0]).resolve(), "the program", timeout=60)
        wait_for(is_patched, f"the functions of {module} to be patched", timeout=60)
        output, _ = learner.communicate(workload, timeout=300)
    assert output == expected + b"status 0\n"
    assert learner.returncode in (0, 2)


def compiler_proper(name):
    return [output_of("gcc", f"-print-prog-name={name}", text=True).strip(), "-quiet", "-fpreprocessed", "-O2", "-o", "-"]


def test_python_computes_the_same(work):
    check_unchanged(work, ["/usr/bin/python3", "-B", "-"], (WORKLOADS / "workload.py").read_bytes())


def test_perl_computes_the_same(work):
    check_unchanged(work, ["/usr/bin/perl", "-"], (WORKLOADS / "workload.pl").read_bytes())


def test_sqlite_computes_the_same(work):
    library = "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0"
    check_unchanged(work, ["/usr/bin/sqlite3"], (WORKLOADS / "workload.sql").read_bytes(), module=library)


def test_c_compiler_writes_the_same_code(work):
    source = output_of("gcc", "-E", "-D_GNU_SOURCE", "-I", ROOT / "src", ROOT / "src/model/profile/read.c")
    check_unchanged(work, compiler_proper("cc1"), source)


def test_cxx_compiler_writes_the_same_code(work):
    check_unchanged(work, compiler_proper("cc1plus"), output_of("g++", "-E", WORKLOADS / "throws.cc"))


def test_exceptions_cross_patched_functions(work):
    words = " ".join(str(number) if number % 7 else "word" for number in range(5000)).encode()
    program = compiled("patching/throws.cc", compiler="g++")
    check_unchanged(work, [program], words, must_patch={"parse", "calls_at_once", "cleans_up", "catches"})


@pytest.mark.quick
@pytest.mark.parametrize("model", ["-fPIC", "-fPIE"], ids=["plain", "with-a-stale-copy-of-r_debug"])
def test_wrapper_leaves_its_callers_stack_alone(work, model):
    done = perfguard("learn", "-o", work / "profile.json", "--", compiled("patching/caller_stack.c", model))
    assert done.stdout == "patched 42\n"
