"""Control groups of the tests' own."""

import contextlib
import errno
import os
import tempfile
from pathlib import Path

from harness import wait_for


def try_to_remove(group):
    """A process that is exiting leaves cgroup.procs before it lets go of its group, so only rmdir can tell."""
    try:
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not group.exists()


@contextlib.contextmanager
def own_cgroup(controller=None):
    """A cgroup inside the one that we are in: of version 2, or of version 1 if a controller is named."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if (m[2] == "cgroup" and controller in m[3] if controller else m[2] == "cgroup2")]
    homes = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    group = Path(tempfile.mkdtemp(prefix="perfguard-test-", dir=roots[0] + homes[controller or ""]))
    group.chmod(0o755)
    try:
        yield group
    finally:
        wait_for(lambda: try_to_remove(group), "the cgroup to empty")
