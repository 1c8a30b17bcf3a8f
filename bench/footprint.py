"""What perfguard costs apart from each request: time, memory, and how they grow."""

import contextlib
import json
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from overhead import WORKLOADS, output_of, serving
from processes import children_of, cpu_ns, guarded_pid, own_cpu_ns, resident_kib, supervisor_of
from stage import ROOT, Scenario, staged


def show(what: str, figure: str) -> None:
    print(f"{what:58} {figure}", flush=True)


def share_of_core(pid: int, seconds: float) -> float:
    before, start = own_cpu_ns(pid), time.monotonic_ns()
    time.sleep(seconds)
    return 100 * (own_cpu_ns(pid) - before) / (time.monotonic_ns() - start)


def units(perfguard: Path) -> None:
    with staged("redis") as scratch:
        program, scratch.data = scratch.out / "units", scratch.out
        output_of(f"gcc -O2 -pthread {ROOT}/bench/units.c -o {program}")
        learn_units = f"{perfguard} learn --unit serve --trace 1 -o {scratch.profile} --floor {{}} -- {program} learn"
        output_of(learn_units.format("10s"))  # or counting a unit's instructions would make it overrun
        guard = f"{perfguard} run -q -p {scratch.profile} -o {scratch.store} --"
        bare, guarded = (map(float, output_of(f"{prefix} {program} time").split()) for prefix in ("", guard))
        unit_ns, vote_ns, unit_steps, vote_steps = (after - before for before, after in zip(bare, guarded))
        show("a unit's start and end", f"{unit_ns - vote_ns:.1f} ns, {unit_steps - vote_steps:.0f} instructions")
        show("a vote", f"{vote_ns:.1f} ns, {vote_steps:.0f} instructions")
        output_of(learn_units.format("10ms"))

        @contextlib.contextmanager
        def supervisor(*arguments: object) -> Iterator[int]:
            with scratch.start("log", *guard.split(), program, *arguments) as run:
                time.sleep(2)
                yield supervisor_of(guarded_pid(run.pid))

        for mode, count in ("idle", 100), ("idle", 1000), ("forks", 20), ("forks", 200):
            with supervisor(mode, count) as pid:
                what = f"supervisor, with {count} {'threads' if mode == 'idle' else 'processes'}"
                show(what, f"{share_of_core(pid, 4):.2f}% of a core, {resident_kib(pid) / 1024:.1f} MiB")
        with supervisor("storm") as pid:
            show("supervisor, in the first 15 s of a storm", f"{share_of_core(pid, 15):.1f}% of a core")


def start_ms(server: Scenario, *prefix: object) -> float:
    """Until it answers on its port."""
    argv, start = server.do("command").splitlines(), time.monotonic()
    with server.start("log", *prefix, *argv):
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", server.port)) as peer:
                peer.sendall(b"PING\r\n")
                peer.recv(1)
                return (time.monotonic() - start) * 1000
            time.sleep(0.001)


def learn(perfguard: Path, server: Scenario, name: str) -> None:
    """Learns the scenario's own load, and measures the learning."""
    with server.serve("log") as bare:
        before = cpu_ns(bare.pid)
        requests = int(server.do("load", 3))
        bare_ns = (cpu_ns(bare.pid) - before) / requests
    with server.serve("log", perfguard, "learn", "--trace", 1000, "-o", server.profile, "--") as learner:
        before = cpu_ns(program := children_of(learner.pid)[0])
        requests = int(server.do("load", 20))
        show(f"{name}: CPU per request while traced", f"{(cpu_ns(program) - before) / requests / bare_ns:.2f}x")
        learner.terminate()
        while Path(f"/proc/{program}").exists():
            time.sleep(0.005)
        start, peak_kib = time.monotonic(), 0
        while learner.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                peak_kib = resident_kib(learner.pid, "VmHWM")
            time.sleep(0.005)
        show(f"{name}: analysis of 20 s of traced load", f"{time.monotonic() - start:.1f} s, {peak_kib / 1024:.0f} MiB")


def added_start(perfguard: Path, server: Scenario, name: str) -> None:
    guard = (perfguard, "run", "-p", server.profile, "-o", server.store, "--")
    added = [start_ms(server, *guard) - start_ms(server) for _ in range(9)]
    show(f"{name}: added to its start (median of 9)", f"{statistics.median(added):.0f} ms")


def redis_at_rest(perfguard: Path, server: Scenario) -> None:
    def private_kib(pid: int) -> int:
        return resident_kib(pid, "RssAnon") + resident_kib(pid, "RssShmem")

    workload = WORKLOADS["redis"]
    with serving(server, workload, lambda _: []) as pid:
        bare_kib = private_kib(pid)
    with serving(server, workload, lambda _: f"{perfguard} run -p {server.profile} -o {server.store} --".split()) as pid:
        agent_kib = (Path(perfguard).parent / "libperfguard-agent.so").stat().st_size // 1024
        show("redis: memory that the agent adds, and its whole file", f"{private_kib(pid) - bare_kib} + {agent_kib} KiB")
        show("redis: idle supervisor", f"{share_of_core(supervisor_of(pid), 10):.2f}% of a core")
        for request in ("DEBUG", "SLEEP", "0.05"), ("EVAL", "for i = 1, 1e7 do end", "0"):
            for _ in range(25):
                subprocess.run(["redis-cli", "-p", str(server.port), *request], check=True, capture_output=True)
                time.sleep(0.2)
        rows = [json.loads(line) for line in output_of(f"{perfguard} report -f json {server.store}").splitlines()]
        for cause in "blocked", "on-cpu":
            delays = [row["first_stack_ms"] for row in rows if row["cause"] == cause and row["stack"]]
            show(f"redis: first stack after the threshold, {cause} (median)", f"{statistics.median(delays):.2f} ms")
        peak_kib = resident_kib(supervisor_of(pid), "VmHWM")
        show(f"redis: supervisor's peak, after {len(rows)} incidents", f"{peak_kib / 1024:.1f} MiB")


def run(perfguard: Path) -> None:
    units(perfguard)
    for name in "redis", "mariadb":
        with staged(name) as server:
            learn(perfguard, server, name)
            added_start(perfguard, server, name)
            if name == "redis":
                redis_at_rest(perfguard, server)
