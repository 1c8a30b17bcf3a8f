"""Software events that act as a PMU does, for the machines that have none."""

import os

from capabilities import need
from harness import compiled


def fake_pmu(setting):
    return os.environ | {"LD_PRELOAD": str(compiled("counters/fake_pmu.c", "-shared", "-fPIC")), "FAKE_PMU": setting}


def fake_hybrid(sysfs):
    """A big core, a small one, and the environment in which they are so."""
    need("two-cpus")
    big, small = sorted(os.sched_getaffinity(0))[:2]
    for name, kind, cpu in ("cpu_core", 4, big), ("cpu_atom", 10, small):
        pmu = sysfs / "bus/event_source/devices" / name
        (pmu / "caps").mkdir(parents=True)
        (pmu / "caps/max_precise").write_text("3\n")
        (pmu / "type").write_text(f"{kind}\n")
        (pmu / "cpus").write_text(f"{cpu}\n")
    return big, small, fake_pmu(f"{big} {small}") | {"SYSFS_PATH": str(sysfs)}
