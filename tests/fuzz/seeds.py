"""Fills a folder with first inputs for a fuzz target: seeds.py TARGET FOLDER."""

import shutil
import sys
from pathlib import Path

import wires

HERE = Path(__file__).resolve().parent
BUILT = HERE.parents[1] / "build" / "sanitized" / "tests"

# As in fuzz_trace.c, abi/trace.h and abi/calls.h.
CALL, EVENT, OUTCOME, PART = range(4)
OPEN, RESUME, CLOSE, MODULE = range(4)
READ, POLL = 0, 8
MAY_BLOCK, GOT_INPUT, WOKEN = 1, 2, 4


def span(live_before, calls, live_after, event, outcome):
    ending = [(EVENT, event, live_after[-1][1], len(live_after)), (OUTCOME, outcome, 5, 14)]
    return [(PART, OPEN, 0, 0), *live_before, (PART, RESUME, 0, 0), *calls, (PART, CLOSE, 0, 0), *live_after, *ending]


def server_trace(requests_per_wait):
    """A loop that polls, and calls a handler which reads a request of one of two kinds."""
    loop, handler = (CALL, 0, 9, 0), (CALL, 1, 0, 1)
    kinds = [[(CALL, function, 1, 2) for function in functions] for functions in ((4, 9, 10), (12, 14, 15))]
    steps, live, work = [(PART, MODULE, 0, 0)], [loop], []
    for request in range(60):
        if request % requests_per_wait == 0:
            steps += span(live, work, [loop], POLL, MAY_BLOCK | WOKEN)
            live, work = [loop], []
        steps += span(live, [*work, handler], [loop, handler], READ, GOT_INPUT)
        live, work = [loop, handler], kinds[request % 2]
    return b"".join(map(bytes, steps))


def write(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    if target == "trace":
        for requests_per_wait in (1, 3):
            (folder / f"server-{requests_per_wait}").write_bytes(server_trace(requests_per_wait))
    elif target == "trace_file":
        kept = (HERE.parent / "fixtures" / "formats" / "trace-1.txt").read_text()
        (folder / "server").write_text(kept.replace("/opt/example", str(BUILT)))
    elif target == "request":
        for number, (message, *_) in enumerate(wires.SECRETS + wires.VALUES):
            (folder / str(number)).write_bytes(message)
    elif target in ("elf", "inject"):
        shutil.copy(BUILT / "libspecimen.so", folder)
        shutil.copy(BUILT / "fixed-specimen", folder)
    else:
        shutil.copytree(HERE / "seeds" / target, folder, dirs_exist_ok=True)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
