"""What a tool adds to each request of a stock server, the tool's own processes included.

A shared machine drifts by more than the effect, so a bare server and a watched one run side by side
on one core, and take short turns. Each trial restarts both, because memory layout alone moves a
process by a percent or two. The tool 'none' watches nothing: its result is the noise of the method.
"""

import contextlib
import csv
import os
import re
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from processes import children_of, cpu_ns
from stage import SCENARIOS, Failure, Scenario, staged, stop

TOOLS = ("none", "perfguard", "perfguard-shape", "perf-99", "perf-dwarf", "bpftrace", "uftrace", "py-spy", "jfr")
TURNS = 12


@dataclass
class Turn:
    per_second: float
    p50_ms: float
    p99_ms: float


def output_of(command: str) -> str:
    done = subprocess.run(command.split(), capture_output=True, text=True, timeout=300, check=False)
    if done.returncode:
        raise Failure(f"'{command}' failed: {(done.stdout + done.stderr).strip()[-400:]}")
    return done.stdout


def number_after(label: str, text: str) -> float:
    if not (found := re.search(label + r"\D*([\d.]+)", text)):
        raise Failure(f"the load generator did not print '{label}'")
    return float(found[1])


def redis_load(pipeline: int) -> Callable[[Scenario], Turn]:
    def load(server: Scenario) -> Turn:
        command = f"redis-benchmark -h 127.0.0.1 -p {server.port} -t get,set -c 50 -n {5000 * pipeline} -P {pipeline} --csv"
        rows = list(csv.DictReader(output_of(command).splitlines()))
        keys = "rps", "p50_latency_ms", "p99_latency_ms"
        return Turn(*(statistics.mean(float(row[key]) for row in rows) for key in keys))

    return load


def http_load(path: str, requests: int) -> Callable[[Scenario], Turn]:
    def load(server: Scenario) -> Turn:
        table = server.out / "percentiles.csv"
        text = output_of(f"ab -q -k -c 6 -n {requests} -e {table} http://127.0.0.1:{server.port}{path}")
        percentiles = dict(line.split(",") for line in table.read_text().splitlines()[1:])
        return Turn(number_after("Requests per second", text), float(percentiles["50"]), float(percentiles["99"]))

    return load


def sysbench(server: Scenario, words: str) -> str:
    where = f"--mysql-host=127.0.0.1 --mysql-port={server.port} --mysql-user=app --mysql-db=shop"
    return output_of(f"sysbench oltp_read_only {where} --table-size=10000 {words}")


def sql_load(threads: int) -> Callable[[Scenario], Turn]:
    def load(server: Scenario) -> Turn:
        if not (prepared := server.data / "prepared").exists():
            sysbench(server, "prepare")
            prepared.touch()
        text = sysbench(server, f"--threads={threads} --events={max(200, threads)} --time=0 --histogram run")
        times = [float(ms) for ms, count in re.findall(r"([\d.]+) \|\** +(\d+)", text) for _ in range(int(count))]
        return Turn(number_after(r"transactions: +\d+", text), times[len(times) // 2], times[len(times) * 99 // 100])

    return load


@dataclass
class Workload:
    scenario: str
    load: Callable[[Scenario], Turn]
    probe: str = ""  # the native function that serves a request, which bpftrace must be told
    extra: tuple[str, ...] = ()
    peer: str = ""  # its language's own profiler
    warm_up_turns: int = 1

    def suits(self, tool: str) -> bool:
        if tool in ("py-spy", "jfr"):
            return tool == self.peer
        return bool(self.probe) or tool not in ("bpftrace", "uftrace")


NO_DATA = ("--dbfilename", "none.rdb")
WORKLOADS = {
    "redis": Workload("redis", redis_load(1), "call", NO_DATA),
    "redis-pipelined": Workload("redis", redis_load(16), "call", NO_DATA),
    "nginx": Workload("nginx", http_load("/index.html", 4000), "ngx_http_handler"),
    "apache2": Workload("apache2", http_load("/index.html", 4000), "ap_process_async_request"),
    "python": Workload("python-gunicorn", http_load("/report/200", 600), peer="py-spy"),
    "node": Workload("node", http_load("/export/50", 2000), warm_up_turns=10),
    "java": Workload("java", http_load("/sku/eu-tools-saw-1.json", 5000), peer="jfr", warm_up_turns=25),
    "php": Workload("php-fpm", http_load("/mailing/40", 2000)),
    "ruby": Workload("ruby-puma", http_load("/report/200", 1000)),
} | {
    f"mariadb-{threads}": Workload("mariadb", sql_load(threads), "_Z16dispatch_command*", ("--max-connections=600",))
    for threads in (8, 16, 32, 64, 128, 256, 512)
}


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(server: Scenario, workload: Workload, prefix: Callable[[Path], list[str]]) -> Iterator[int]:
    """The server's first process. A native one runs a copy of its own, so that a uprobe hits no other."""
    server.do("setup")
    program, *arguments = server.do("command").splitlines()
    binary = server.out / Path(program).name if workload.probe else Path(program).resolve()
    if not binary.exists():
        shutil.copy(program, binary)
    argv, before = [str(binary), *arguments, *workload.extra], prefix(binary)
    if before[:1] == ["bpftrace"]:
        argv = [" ".join(word for word in argv if word)]

    def find(pid: int) -> int:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/exe").readlink() == binary:
                return pid
        return max(map(find, children_of(pid)), default=0)

    with server.start("log", *before, *argv) as process:
        deadline = time.time() + 60
        while not is_listening(server.port):
            if process.poll() is not None or time.time() > deadline:
                raise Failure(f"did not start: {(server.out / 'log').read_text()[-400:]}")
            time.sleep(0.05)
        if not workload.probe:
            server.do("ready")
        for _ in range(workload.warm_up_turns):
            workload.load(server)
        yield find(process.pid)
        stop(process, 120)


def prefix_of(tool: str, perfguard: Path, server: Scenario, workload: Workload) -> Callable[[Path], list[str]]:
    if tool.startswith("perfguard"):
        with serving(server, workload, lambda _: [str(perfguard), "learn", "-o", str(server.profile), "--"]):
            deadline = time.time() + 12
            while time.time() < deadline:
                workload.load(server)
    probe = "uprobe:{0}:{1} {{ @t[tid] = nsecs }} uretprobe:{0}:{1} {{ @ns = hist(nsecs - @t[tid]) }}"
    guard = [str(perfguard), "run", "-p", str(server.profile), "-o", str(server.store)]
    prefixes: dict[str, list[str]] = {
        "none": [],
        "perfguard": [*guard, "--"],
        "perfguard-shape": [*guard, "--requests=shape", "--"],
        "perf-99": "perf record -N -F 99 -g --".split(),
        "perf-dwarf": "perf record -N -F 999 --call-graph dwarf --".split(),
        "uftrace": "uftrace record --no-event -P . -t 100ms".split(),
        "py-spy": f"py-spy record --subprocesses -o {server.out / 'py-spy.svg'} --".split(),
        "jfr": ["env", "JDK_JAVA_OPTIONS=-XX:StartFlightRecording"],
    }
    return lambda binary: prefixes.get(tool, ["bpftrace", "-e", probe.format(binary, workload.probe), "-c"])


def is_companion(pid: int) -> bool:
    """What a scenario keeps beside its server, such as a back end, is neither the server nor the tool."""
    with contextlib.suppress(OSError):
        return bytes(SCENARIOS) in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def trial(workload: Workload, servers: list[tuple[Scenario, int]]) -> list[float]:
    """Watched over bare: CPU, throughput, p50 and p99.

    The servers are compared by the median over turns, which drops the machine's hiccups. The tool's
    own processes are summed, because their work may come in bursts.
    """

    def tool_ns() -> int:
        started = sum(cpu_ns(pid) for pid in children_of(os.getpid()) if not is_companion(pid))
        return started - sum(cpu_ns(pid) for _, pid in servers)

    def turn(side: int) -> list[float]:
        server, pid = servers[side]
        server_before, tool_before = cpu_ns(pid), tool_ns()
        seen = workload.load(server)
        time.sleep(0.005)  # a task's CPU time is exact only once it sleeps
        return [cpu_ns(pid) - server_before, seen.per_second, seen.p50_ms, seen.p99_ms, tool_ns() - tool_before]

    pairs = [{side: turn(side) for side in order} for order in [(0, 1), (1, 0)] * (TURNS // 2)]
    ratios = [statistics.median(pair[1][column] / pair[0][column] for pair in pairs) for column in range(4)]
    ratios[0] += sum(pair[1][4] for pair in pairs) / sum(pair[0][0] for pair in pairs)
    return ratios


def measure(name: str, tool: str, perfguard: Path, trials: int) -> str:
    workload, results = WORKLOADS[name], []
    with staged(workload.scenario) as bare, staged(workload.scenario) as watched:
        prefix = prefix_of(tool, perfguard, watched, workload)
        for _ in range(trials):
            with serving(bare, workload, lambda _: []) as bare_pid, serving(watched, workload, prefix) as pid:
                results.append(trial(workload, [(bare, bare_pid), (watched, pid)]))
        # Doing nothing is cheap, so make sure that the requests really were units.
        is_ours = tool.startswith("perfguard")
        if is_ours and not re.search(r"in [\d,]{5,} units", output_of(f"{perfguard} report {watched.store}")):
            raise Failure("the watched server was not guarded")
    cells = []
    for ratios in zip(*results):
        error = 2 * statistics.stdev(ratios) / len(ratios) ** 0.5
        cells.append(f"{(statistics.mean(ratios) - 1) * 100:+7.1f}% +-{error * 100:4.1f}")
    return f"{name:16} {tool:15}" + "".join(f"{cell:>17}" for cell in cells)


def run(perfguard: Path, names: list[str], tools: list[str], trials: int) -> None:
    print(f"Watched against bare, with two standard errors over {trials} trials")
    print(f"{'':32}" + "".join(f"{title:>17}" for title in ("CPU per request", "throughput", "p50", "p99")))
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})  # one core for all: no wake-ups across cores
    for name in names:
        for tool in filter(WORKLOADS[name].suits, tools):
            try:
                print(measure(name, tool, perfguard, trials), flush=True)
            except (Failure, FileNotFoundError) as failure:
                if tool.startswith(("none", "perfguard")):
                    raise
                print(f"{name:16} {tool:15} could not run: {str(failure).splitlines()[0][:100]}", flush=True)
    os.sched_setaffinity(0, cores)
