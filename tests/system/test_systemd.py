"""Debian's own units for Redis and nginx, unchanged, under a real systemd that runs in namespaces."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from capabilities import NAMESPACES, need
from cgroups import own_cgroup
from harness import BUILD, FIXTURES, has_frame, started, wait_for
from living import children_of, repeating

DROP_IN = "/usr/local/share/perfguard/systemd/perfguard.conf"


class Machine:
    """What lies within the namespaces."""

    def __init__(self, init):
        self.init = init

    def attempt(self, *argv, **options):
        enter = ["nsenter", "--target", self.init, *NAMESPACES, "env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"]
        return subprocess.run(list(map(str, [*enter, *argv])), capture_output=True, text=True, timeout=90, **options)

    def run(self, *argv, **options):
        done = self.attempt(*argv, **options)
        assert done.returncode == 0, done.stdout + done.stderr + self.attempt("journalctl", "-n", 40).stdout
        return done.stdout

    def write(self, path, text):
        self.run("install", "-D", "-m", "644", "/proc/self/fd/0", path, input=text)

    def ask(self, unit, name):
        return self.run("systemctl", "show", "--value", "--property", name, unit).strip()

    def wait_until_logged(self, unit, words):
        """By the unit's present run."""

        def log():
            return self.run("journalctl", f"_SYSTEMD_INVOCATION_ID={self.ask(unit, 'InvocationID')}")

        try:
            wait_for(lambda: words in log(), f"'{words}' from {unit}", timeout=90)
        except AssertionError as failure:
            pytest.fail(f"{failure}\n{self.run('journalctl', '-n', 40)}")

    def wait_for_incident(self, store, function):
        def found():
            lines = self.run("perfguard", "report", "--format=json", store).splitlines()
            return [i for i in map(json.loads, lines) if i["finished"] and has_frame(i, function)]

        return wait_for(found, f"an incident in {function}")[-1]

    def has_agent(self, pid):
        return "libperfguard-agent.so" in self.run("cat", f"/proc/{pid}/maps")


@pytest.fixture
def machine(work):
    need("namespaces", "cgroup2", "default-prefix")
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", work / "files"], check=True)
    boot = ["unshare", *NAMESPACES, "--fork", "--kill-child", FIXTURES / "systemd" / "boot", work]
    with own_cgroup() as group, (work / "boot.log").open("w") as log:
        with started("sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs", *boot, stderr=log) as starter:
            booted = Machine(wait_for(lambda: children_of(starter.pid), "the namespaces")[0])

            def is_up():
                assert starter.poll() is None, (work / "boot.log").read_text()
                # Until it has changed its root, the systemctl that we reach is the real machine's.
                return Path(f"/proc/{booted.init}/comm").read_text() == "systemd\n" and (
                    booted.attempt("systemctl", "is-active", "systemd-journald").returncode == 0
                )

            try:
                wait_for(is_up, "systemd")
                yield booted
            finally:
                starter.kill()


def start_redis(machine):
    machine.run("tee", "--append", "/etc/redis/redis.conf", input="enable-debug-command local\n")
    machine.run("systemctl", "start", "redis-server")
    return machine.ask("redis-server", "MainPID")


def redis_load(machine):
    return repeating(lambda: machine.run("redis-benchmark", "-q", "-c", 4, "-n", 4000, "-t", "get,set"))


def assert_stall_is_diagnosed(machine, store, pid):
    machine.run("redis-cli", "EVAL", "for i = 1, 5e7 do end", 0)
    machine.run("redis-cli", "DEBUG", "SLEEP", 0.5)
    assert machine.wait_for_incident(store, "evalGenericCommand")["pid"] == int(pid)
    assert machine.wait_for_incident(store, "debugCommand")["cause"] == "blocked"


def test_the_drop_in_guards_redis_within_all_of_its_hardening(machine):
    guard, store = "perfguard@redis-server", "/var/lib/perfguard/redis-server.db"
    machine.run("install", "-D", "-m", "644", "-t", "/etc/systemd/system/redis-server.service.d", DROP_IN)
    pid = start_redis(machine)
    with redis_load(machine):
        machine.wait_until_logged(guard, "guarding")
    assert_stall_is_diagnosed(machine, store, pid)

    assert machine.ask("redis-server", "Type") == "notify"
    assert machine.ask("redis-server", "StatusText") == "Ready to accept connections"
    assert machine.ask("redis-server", "MainPID") == pid == machine.run("cat", "/run/redis/redis-server.pid").strip()
    status = machine.run("cat", f"/proc/{pid}/status")
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "CapBnd:\t0000000000000000" in status
    assert "4294967295" not in machine.run("cat", f"/proc/{pid}/uid_map")
    assert machine.ask("redis-server", "MemoryDenyWriteExecute") == "yes" and machine.has_agent(pid)
    assert machine.run("cat", "/sys/fs/cgroup/system.slice/redis-server.service/cgroup.procs").split() == [pid]

    for ending in (["systemctl", "restart", "redis-server"], ["systemctl", "kill", "-s", "KILL", "redis-server"]):
        before = machine.ask(guard, "InvocationID")
        machine.run(*ending)
        wait_for(lambda: machine.ask(guard, "InvocationID") not in (before, ""), "the guard to start again")
        machine.wait_until_logged(guard, "with the profile that was saved")
        machine.wait_until_logged(guard, "attached to")
    pid = machine.ask("redis-server", "MainPID")
    machine.run("redis-cli", "DEBUG", "SLEEP", 0.5)
    wait_for(lambda: machine.wait_for_incident(store, "debugCommand")["pid"] == int(pid), "the new process's stall")

    machine.run("systemctl", "stop", guard)
    assert machine.run("redis-cli", "PING") == "PONG\n" and machine.ask("redis-server", "MainPID") == pid
    machine.run("systemctl", "start", guard)
    machine.run("systemctl", "stop", "redis-server")
    for unit in (guard, "redis-server"):
        assert (machine.ask(unit, "ActiveState"), machine.ask(unit, "Result")) == ("inactive", "success")


NGINX = """
pid /run/nginx.pid;
events {}
http { server { listen 127.0.0.1:80; root /srv; gzip on; gzip_comp_level 9; gzip_types text/plain; } }
"""
FETCH = """
import http.client, sys
client = http.client.HTTPConnection("127.0.0.1")
for _ in range(int(sys.argv[2])):
    client.request("GET", sys.argv[1], headers={"Accept-Encoding": "gzip"})
    reply = client.getresponse()
    assert reply.status == 200 and reply.read()
"""


def start_nginx(machine):
    machine.write("/etc/nginx/nginx.conf", NGINX)
    machine.write("/srv/small.txt", "text " * 20)
    machine.write("/srv/genome.txt", "".join("ACGT"[byte % 4] for byte in os.urandom(600_000)))
    machine.run("systemctl", "start", "nginx")
    return machine.ask("nginx", "MainPID")


def assert_nginx_is_guarded_across_a_reload(machine, pid, speaker):
    with repeating(lambda: machine.run("python3", "-c", FETCH, "/small.txt", 500)):
        machine.wait_until_logged(speaker, "guarding")
    (old_worker,) = machine.run("pgrep", "-P", pid).split()
    machine.run("systemctl", "reload", "nginx")
    wait_for(lambda: old_worker not in machine.attempt("pgrep", "-P", pid).stdout.split(), "the old worker to end")
    machine.run("python3", "-c", FETCH, "/genome.txt", 1)
    incident = machine.wait_for_incident("/var/lib/perfguard/nginx.db", "deflate")
    assert str(incident["pid"]) in machine.run("pgrep", "-P", pid).split()
    assert machine.ask("nginx", "MainPID") == pid


def test_a_running_service_is_guarded_with_no_restart_and_reloads(machine):
    pid = start_nginx(machine)
    machine.write("/etc/systemd/system/perfguard@nginx.service.d/override.conf",
                  '[Service]\nEnvironment="OPTIONS=--metrics 127.0.0.1:9464"\n')
    machine.run("systemctl", "enable", "--now", "perfguard@nginx")
    assert_nginx_is_guarded_across_a_reload(machine, pid, "perfguard@nginx")
    machine.run("python3", "-c", FETCH.replace('"127.0.0.1"', '"127.0.0.1:9464"'), "/metrics", 1)

    machine.run("systemctl", "stop", "nginx")
    assert machine.ask("perfguard@nginx", "ActiveState") == "inactive"
    machine.run("systemctl", "start", "nginx")
    machine.wait_until_logged("perfguard@nginx", "attached to")

    pid = machine.ask("nginx", "MainPID")
    machine.run("systemctl", "disable", "--now", "perfguard@nginx")
    assert machine.ask("perfguard@nginx", "ActiveState") == "inactive" and machine.ask("nginx", "MainPID") == pid
    machine.run("python3", "-c", FETCH, "/small.txt", 1)
    machine.run("systemctl", "restart", "nginx")
    assert machine.ask("perfguard@nginx", "ActiveState") == "inactive"


def test_a_guard_that_fails_leaves_the_service_alone(machine):
    machine.write("/etc/systemd/system/perfguard@redis-server.service.d/override.conf",
                  '[Service]\nEnvironment="OPTIONS=-p /etc/missing.json"\n')
    machine.run("systemctl", "enable", "perfguard@redis-server")
    pid = start_redis(machine)
    wait_for(lambda: machine.ask("perfguard@redis-server", "ActiveState") == "failed", "the guard to fail")
    assert "/etc/missing.json" in machine.run("journalctl", "-t", "perfguard")
    assert machine.run("redis-cli", "PING") == "PONG\n" and not machine.has_agent(pid)


def test_run_exec_keeps_the_main_process_and_its_notification(machine):
    machine.write("/etc/systemd/system/cache.service", """
[Service]
Type=notify
User=redis
StateDirectory=cache
Environment=XDG_CACHE_HOME=%S/cache
ExecStart=/usr/local/bin/perfguard run --exec -o %S/cache/incidents.db -- \\
    /usr/bin/redis-server --bind 127.0.0.1 --save "" --supervised systemd --enable-debug-command local
""")
    machine.run("systemctl", "start", "cache")
    pid = machine.ask("cache", "MainPID")
    assert f"process_id:{pid}\n" in machine.run("redis-cli", "INFO", "server")
    with redis_load(machine):
        machine.wait_until_logged("cache", "guarding")
    assert_stall_is_diagnosed(machine, "/var/lib/cache/incidents.db", pid)
    machine.run("systemctl", "stop", "cache")
    assert machine.ask("cache", "Result") == "success"
