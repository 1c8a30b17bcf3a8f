"""Control groups of the tests' own."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from harness import wait_for


@contextlib.contextmanager
def own_cgroup(controller=None):
    """A cgroup inside the one that we are in: of version 2, or of version 1 if a controller is named."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if (m[2] == "cgroup" and controller in m[3] if controller else m[2] == "cgroup2")]
    homes = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    try:
        group = Path(tempfile.mkdtemp(prefix="perfguard-test-", dir=roots[0] + homes[controller or ""]))
    except (LookupError, OSError) as error:
        pytest.skip(f"no {controller or 'version 2'} cgroup can be made here: {error!r}")
    group.chmod(0o755)
    try:
        yield group
    finally:
        for folder, _, _ in os.walk(group, topdown=False):
            wait_for(lambda: not Path(folder, "cgroup.procs").read_text(), "the cgroup to empty")
            os.rmdir(folder)
