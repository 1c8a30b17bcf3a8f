"""Runs each cmocka program, as gcc built it and under the sanitizers."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.glob("test_*.c"))
BUILDS = [pytest.param(BUILD, id="plain", marks=pytest.mark.quick), pytest.param(BUILD / "sanitized", id="sanitized")]


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_program_passes(program, build):
    environment = os.environ | {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}
    done = subprocess.run([build / "tests" / program], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
