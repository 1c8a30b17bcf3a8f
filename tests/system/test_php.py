"""PHP's frames, read from outside."""

import contextlib
import itertools
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, SCRATCH, free_port, started, wait_for
from runtimes import PROGRAMS, assert_survives_garbling, fastcgi_request, read_stacks, versions

pytestmark = pytest.mark.needs("ptrace", "perf-events")
each_version = pytest.mark.parametrize("php", versions("php"))

SHOP = PROGRAMS / "php" / "shop.php"
MAIN = "shop.php!{main}:106:a"
RESTING = ["[builtin]!sleep:0:r", "shop.php!App\\rest:8:a"]
METHODS = [
    "shop.php!{closure:13}:13:a",
    "retry.php!Vendor\\retry:5:p",
    "shop.php!App\\Cart::load:13:a",
    "shop.php!App\\methods:26:a",
    MAIN,
]


@contextlib.contextmanager
def running(php, work, jit=None):
    settings = []
    if jit:
        settings = ["opcache.enable_cli=1", f"opcache.jit={jit}", "opcache.jit_buffer_size=8M"]
        settings += ["opcache.file_update_protection=0"]
        if "OPcache" not in subprocess.check_output([php, "-n", "-v"], text=True):
            settings += ["zend_extension=opcache"]
    with started(php, "-n", *(f"-d{setting}" for setting in settings), SHOP, work) as process:
        yield process.pid


def find(pid, condition):
    return wait_for(lambda: next(filter(condition, read_stacks(pid, 5)), None), "such a stack")


def find_resting(pid):
    return find(pid, lambda stack: stack.state == "blocked" and stack.script and stack.has("nanosleep"))


def has_compiled_code(pid):
    return any(" r-xs " in line or " rwxs " in line for line in Path(f"/proc/{pid}/maps").read_text().splitlines())


@each_version
@pytest.mark.parametrize("jit", [None, "function"])
def test_a_blocked_script_has_its_names_lines_and_origins_among_the_native_frames(php, jit):
    with running(php, "methods", jit) as pid:
        stack = find_resting(pid)
        assert has_compiled_code(pid) == bool(jit)
    assert stack.script == RESTING + METHODS and stack.quality == "whole"
    assert stack.frames[stack.frames.index(MAIN) + 1].endswith("!zend_execute")
    assert stack.has("libc.so.6!__libc_start_main")


@each_version
@pytest.mark.parametrize(
    "work, callers",
    [
        ("magic", ["App\\Cart::__call:17:a", "App\\magic:30:a", MAIN]),
        ("unwinding", ["App\\Cart::__destruct:21:a", "App\\unwinding:34:a", MAIN]),
        ("generators", ["App\\rows:48:a", "App\\pages:52:a", "App\\books:56:a", "App\\generators:60:a", MAIN]),
        ("iterator", ["App\\Cursor::valid:94:a", "{closure:99}:99:a", "App\\iterator:99:a", MAIN]),
        ("fiber", ["[builtin]!Fiber::start:0:r", "App\\fiber:64:a", MAIN]),
        ("evaluated", ["shop.php(103) : eval()'d code!{main}:1:a", "App\\evaluated:103:a", MAIN]),
        ("shutdown", []),
    ],
)
def test_each_way_of_calling_is_followed(php, work, callers):
    with running(php, work) as pid:
        stack = find_resting(pid)
    assert stack.script == RESTING + [frame if "!" in frame else f"shop.php!{frame}" for frame in callers]
    assert stack.quality == "whole"


@each_version
def test_a_deep_recursion_keeps_its_innermost_frames(php):
    with running(php, "deep") as pid:
        stack = find_resting(pid)
    assert stack.script[:2] == RESTING and set(stack.script[2:]) == {"shop.php!App\\deep:77:a"}
    assert stack.quality == "cut"


@each_version
@pytest.mark.parametrize("jit", [None, "tracing"])
def test_an_internal_function_is_named_above_its_native_leaf(php, jit):
    """Since PHP 8.4, in_array has no frame of its own."""
    with running(php, "search", jit) as pid:
        stack = find(pid, lambda stack: stack.has("!in_array:") and stack.frames[0] not in stack.script)
    assert stack.script == ["[builtin]!in_array:0:r", "shop.php!App\\search:44:a", MAIN]


@each_version
def test_a_loop_that_never_saves_its_place_has_its_own_line(php):
    with running(php, "arithmetic") as pid:
        stack = find(pid, lambda stack: stack.has("!App\\arithmetic:39:"))
    assert stack.script == ["shop.php!App\\arithmetic:39:a", MAIN]


@each_version
def test_the_cycle_collector_is_named(php):
    with running(php, "cycles") as pid:
        stack = find(pid, lambda stack: stack.has("(garbage collection)"))
    assert stack.script == [
        "[builtin]!(garbage collection):0:r",
        "[builtin]!gc_collect_cycles:0:r",
        "shop.php!App\\cycles:73:a",
        MAIN,
    ]


@each_version
@pytest.mark.parametrize("jit", [None, "tracing"])
def test_a_script_that_changes_as_it_is_read_always_has_one_path(php, jit):
    def in_and_out_of_a_fiber(pid):
        # Samples of a fiber do not show the script's native callers, until some other has.
        stacks = (stack for stack in read_stacks(pid, 100) if stack.script)
        stacks = list(itertools.dropwhile(lambda stack: stack.frames[-1] == MAIN, stacks))
        return len({stack.has("Fiber::start") for stack in stacks}) == 2 and stacks

    with running(php, "churn", jit) as pid:
        stacks = wait_for(lambda: in_and_out_of_a_fiber(pid), "stacks of both kinds")
    paths = {tuple(stack.frames[stack.frames.index(stack.script[0]):]) for stack in stacks}
    assert len({path[path.index(MAIN):] for path in paths}) == 1
    assert len(paths) == len({tuple(stack.script) for stack in stacks})


@each_version
@pytest.mark.parametrize("work", ["generators", "search"])
def test_garbled_memory_does_no_harm(php, work):
    with running(php, work) as pid:
        find(pid, lambda stack: stack.has(f"!App\\{work}:"))
        assert_survives_garbling(pid)


def test_a_build_with_an_unknown_layout_is_refused_by_name(tmp_path):
    php = tmp_path / "php"
    php.write_bytes(re.sub(rb"API\d{8},NTS", b"API20990101,NTS", Path("/usr/bin/php").read_bytes()))
    php.chmod(0o755)
    version = subprocess.check_output([php, "-n", "-r", "echo PHP_VERSION;"], text=True)

    def read(pid):
        done = subprocess.run([BUILD / "tests/read_stacks", str(pid), "1"], capture_output=True, text=True, timeout=60)
        return "nanosleep" in done.stdout and done

    with running(php, "methods") as pid:
        done = wait_for(lambda: read(pid), "PHP to sleep")
    assert f"PHP {version} (API20990101,NTS) is not a version that perfguard can read" in done.stderr
    assert "shop.php" not in done.stdout


def public_shop():
    """A copy that a server can read once it has dropped root."""
    return shutil.copytree(SHOP.parent, SCRATCH / "php", dirs_exist_ok=True)


@pytest.mark.needs("root", "proc-children")
def test_a_worker_of_php_fpm_has_script_frames_only_during_a_request(tmp_path):
    (tmp_path / "fpm.conf").write_text(
        f"[global]\nerror_log = {tmp_path}/fpm.log\n"
        f"[shop]\nuser = nobody\ngroup = nogroup\nlisten = {tmp_path}/fpm.sock\npm = static\npm.max_children = 1\n"
    )
    fpm = max(Path("/usr/sbin").glob("php-fpm*"))
    with started(fpm, "--nodaemonize", "--fpm-config", tmp_path / "fpm.conf") as master:
        worker = int(wait_for(Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text, "a worker"))
        assert not find(worker, lambda stack: stack.has("!accept")).script
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(tmp_path / "fpm.sock"))
            script = str(public_shop() / "shop.php")
            client.sendall(fastcgi_request(REQUEST_METHOD="GET", SCRIPT_FILENAME=script, QUERY_STRING="methods"))
            assert find_resting(worker).script == RESTING + METHODS


@pytest.mark.needs("root")
def test_php_is_read_as_a_library_in_apache(tmp_path):
    modules = Path("/usr/lib/apache2/modules")
    port = free_port()
    (tmp_path / "apache.conf").write_text(f"""
        LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so
        LoadModule authz_core_module {modules}/mod_authz_core.so
        LoadModule php_module {max(modules.glob("libphp*.so"))}
        ServerName localhost
        Listen 127.0.0.1:{port}
        User nobody
        Group nogroup
        PidFile {tmp_path}/apache.pid
        ErrorLog {tmp_path}/apache.log
        DocumentRoot {public_shop()}
        SetHandler application/x-httpd-php
    """)
    with started("/usr/sbin/apache2", "-X", "-f", tmp_path / "apache.conf") as apache, socket.socket() as client:
        wait_for(lambda: client.connect_ex(("127.0.0.1", port)) == 0, "Apache to listen")
        client.sendall(b"GET /shop.php?methods HTTP/1.0\r\n\r\n")
        stack = find_resting(apache.pid)
        apache.kill()
    assert stack.script == RESTING + METHODS and stack.has("apache2!ap_run_handler")
