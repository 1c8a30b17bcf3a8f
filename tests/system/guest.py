"""Runs commands against the kernel's real PMU driver, in an emulated arm64 machine."""

import subprocess

from capabilities import need
from harness import FIXTURES, ROOT

MARK = "=== "


def run_in_guest(commands, *fixtures):
    """Runs a dictionary's shell commands in one boot, and returns what each printed, under the same key."""
    need("arm64-guest")
    script = "".join(f"echo '{MARK}{name}'\n{command}\n" for name, command in commands.items()) + "exit 0\n"
    argv = [ROOT / "scripts" / "arm64-guest", *(FIXTURES / fixture for fixture in fixtures)]
    done = subprocess.run(argv, input=script, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(part.split("\n", 1) for part in done.stdout.split(MARK)[1:])
