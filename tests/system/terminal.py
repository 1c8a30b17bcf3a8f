"""A program on a pseudo-terminal of its own."""

import contextlib
import os
import pty
import select

from harness import started, wait_for


class Terminal:
    def __init__(self, master):
        self.master, self.unread = master, ""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                self.unread += os.read(self.master, 4096).decode()
            return text in self.unread

        wait_for(has_come, f"{text!r} on the terminal")
        self.unread = self.unread.partition(text)[2]


@contextlib.contextmanager
def on_terminal(*argv, **options):
    master, slave = pty.openpty()
    # A session leader with no terminal acquires the first one that it opens.
    acquire = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(slave)]
    with started(*acquire, *argv, **options) as process:
        try:
            yield Terminal(master), process
        finally:
            os.close(master)
            os.close(slave)
