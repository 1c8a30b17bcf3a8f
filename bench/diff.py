"""How often `perfguard diff` is wrong: on two runs of one build, and on a planted 30% slowdown.

Each round learns and runs three builds of a small server: the plain one, one whose kind 'hash' makes
30% more calls, and one in which it spins 30% longer. Each is compared with the last round's plain one.
"""

import json
import socket
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from stage import PERFGUARD, ROOT, Failure, free_port

SOURCES = [str(ROOT / "tests" / "fixtures" / name) for name in ("revise/releases.c", "shapes/requests.c")]
BUILDS: dict[str, list[str]] = {"plain": [], "calls": ["-DMORE_CALLS"], "loop": ["-DLONGER_LOOP"]}
TIMED_REQUESTS = 600  # of each kind


def connect(port: int) -> socket.socket:
    for _ in range(1000):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=30)
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise Failure("the server did not start")


def serve(server: Path, *words: str | Path) -> None:
    port, log = free_port(), server.parent / "log"
    with log.open("w") as errors, subprocess.Popen([PERFGUARD, *words, "--", server, str(port)], stderr=errors) as process:
        try:
            with connect(port) as connection:
                left = TIMED_REQUESTS
                while left:
                    for kind in (b"hash", b"sort", b"scan"):
                        connection.sendall(kind + b" 1\n")
                        connection.recv(128)
                    left -= left < TIMED_REQUESTS or words[0] == "run" or "now timing" in log.read_text()
        finally:
            process.terminate()


def measure(folder: Path, build: str, number: int) -> None:
    server, profile, store = folder / build / "server", folder / f"{build}-{number}.json", folder / f"{build}-{number}.db"
    if not server.exists():
        server.parent.mkdir(parents=True)
        flags = ["-O2", "-D_GNU_SOURCE", "-rdynamic", *BUILDS[build]]
        subprocess.run(["gcc", *flags, *SOURCES, "-o", str(server)], check=True)
    serve(server, "learn", "--trace", "0.25", "-o", profile)
    serve(server, "run", "-p", profile, "-o", store)


def outcomes(old: Path, new: Path) -> list[str]:
    done = subprocess.run([PERFGUARD, "diff", "--format=json", old, new], capture_output=True, text=True, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    blamed = [line for line in lines if line["regression"]]
    is_placed = [line["type"] for line in blamed] == ["handle_hash"]
    facts = {
        "no difference": done.returncode == 0 and all(line["verdict"] == "same" for line in lines),
        "exit 1": done.returncode == 1,
        "in its type alone": is_placed,
        "in its function": is_placed and [lead["path"][0] for lead in blamed[0]["paths"][:1]] == ["hash_block"],
    }
    return [fact for fact, holds in facts.items() if holds]


def run(tries: int = 20) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(tries + 1):
            for build in BUILDS:
                measure(folder, build, number)
        for files, suffix in (("profiles", "json"), ("stores", "db")):
            for build in BUILDS:
                pairs = ((folder / f"plain-{i}.{suffix}", folder / f"{build}-{i + 1}.{suffix}") for i in range(tries))
                counts = Counter(fact for pair in pairs for fact in outcomes(*pair))
                print(f"{files}, plain against {build}, of {tries}: {dict(counts)}")
