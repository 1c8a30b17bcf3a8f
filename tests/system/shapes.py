"""Builds, trains and questions the programs of tests/fixtures/shapes."""

import contextlib
import socket
import time

from harness import FIXTURES, PERFGUARD, compiled, free_port, incidents, let_units_end, perfguard, started, wait_for

SHAPES = FIXTURES / "shapes"
STALL_MS = 300
IDLE_S = 0.4
LONG_MS = 200


def shape(source, *flags, compiler="gcc"):
    shared = ["-x", "c", SHAPES / "requests.c", "-x", "c", SHAPES / "event_loop.c"]
    return compiled(f"shapes/{source}", *shared, *flags, compiler=compiler)


def right_result(kind, number):
    if number < 0:
        return -number
    return {"sum": number * (number + 1) // 2, "plugin": number * (number + 1) // 2, "square": number**2}.get(kind, number)


class Client:
    """Sends one request at a time, and checks each reply."""

    def __init__(self, requests, replies):
        self.requests, self.replies = requests, replies

    def send(self, kind, number):
        self.requests.write(f"{kind} {number}\n".encode())
        self.requests.flush()

    def receive(self, kind):
        words = self.replies.readline().decode().split()
        assert words[:1] == [kind]
        return int(words[1])

    def query(self, kind, number=0):
        self.send(kind, number)
        return self.receive(kind)

    def ask(self, kind, number):
        assert self.query(kind, number) == right_result(kind, number)

    def ask_ordinary(self, kinds=("sum", "square")):
        for number in range(10, 30):
            for kind in kinds:
                self.ask(kind, number)


@contextlib.contextmanager
def connected(port):
    def attempt():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), timeout=30)

    with wait_for(attempt, "the server to listen") as connection, connection.makefile("rwb") as stream:
        client = Client(stream, stream)
        client.address = "%s:%d" % connection.getsockname()
        yield client


class OneShotClient(Client):
    """Makes a connection for each request."""

    def __init__(self, port):
        self.port = port

    def query(self, kind, number=0):
        with connected(self.port) as client:
            return client.query(kind, number)


def function_of(frame):
    return frame.partition("!")[2] if frame else None


class Subject:
    """A program under test. As a server, it takes its port as its first argument."""

    prefix = ()  # What perfguard is started by.

    def __init__(self, folder, program, *arguments, launcher=(), is_one_shot=False, perfguard=PERFGUARD):
        self.port, self.is_one_shot, self.perfguard = free_port(), is_one_shot, perfguard
        self.command = [*launcher, program, self.port, *arguments]
        self.profile, self.store, self.log = (folder / name for name in ("profile.json", "incidents.db", "log"))

    def client(self):
        return contextlib.nullcontext(OneShotClient(self.port)) if self.is_one_shot else connected(self.port)

    @contextlib.contextmanager
    def under(self, *words):
        argv = [*self.prefix, self.perfguard, *words, "--", *self.command]
        with self.log.open("w") as log, started(*argv, stderr=log) as self.process:
            with self.client() as client:
                yield client
                let_units_end(self.process.pid)

    def learn(self, load=Client.ask_ordinary, options=()):
        def has_traced_enough():
            load(client)
            return "now timing" in self.log.read_text()

        with self.under("learn", "--trace", 0.3, "-o", self.profile, *options) as client:
            wait_for(has_traced_enough, "learn to find a loop")
            for _ in range(3):
                load(client)
        assert self.process.returncode == 0, self.log.read_text()
        return self

    def guarded(self, *options):
        return self.under("run", "-p", self.profile, "-o", self.store, *options)

    def long_incidents(self):
        """A busy machine adds short incidents, and long ones that it takes the blame for."""
        found = [i for i in incidents(self.store) if i["elapsed_ms"] >= LONG_MS and i["cause"] != "preempted"]
        return sorted(found, key=lambda incident: incident["time"])

    def stalls(self):
        return [(function_of(incident["culprit"]), incident["cause"]) for incident in self.long_incidents()]

    def check_stalls_are_reported_and_idleness_is_not(self):
        with self.guarded() as client:
            idle_and_stall(client)
        assert self.stalls() == BOTH_STALLS
        typed, untyped = self.long_incidents()
        assert (typed["type"], untyped["type"]) == ("handle_sum", None), perfguard("show", self.profile).stdout
        assert typed["finished"] and untyped["finished"]


BOTH_STALLS = [("burn_cpu", "on-cpu"), ("take_nap", "blocked")]


def idle_and_stall(client):
    client.ask_ordinary()
    time.sleep(IDLE_S)
    client.ask("sum", -STALL_MS)
    client.ask("nap", STALL_MS)
    client.ask_ordinary()
