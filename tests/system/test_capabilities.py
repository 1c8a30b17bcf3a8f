"""A test skips only for what the machine lacks, and never for what TEST_REQUIRE lists."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import ROOT

pytestmark = pytest.mark.quick

# TEST_SYSROOT decides `old-glibc`, so any machine can both have it and lack it.
FORMS = {
    "mark": "@pytest.mark.needs('old-glibc')\ndef test_it(): pass",
    "call": "def test_it(): need('old-glibc')",
    "fixture": "@pytest.fixture(scope='module')\ndef old(): need('old-glibc')\ndef test_it(old): pass",
}


def run_pytest(work, test, require, sysroot="/nonexistent"):
    shutil.copy(ROOT / "tests" / "conftest.py", work)
    (work / "test_it.py").write_text(f"import pytest\nfrom capabilities import need\n{test}\n")
    argv = [sys.executable, "-B", "-m", "pytest", "-c", ROOT / "pytest.ini", work]
    environment = os.environ | {"TEST_REQUIRE": require, "TEST_SYSROOT": sysroot}
    return subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize("form", FORMS)
def test_a_lack_skips_with_its_reason_unless_it_is_required(work, form):
    done = run_pytest(work, FORMS[form], "root")
    assert done.returncode == 0 and done.stdout.endswith("0 passed, 0 failed, 1 skipped\n") and "TEST_SYSROOT" in done.stdout
    done = run_pytest(work, FORMS[form], "root,old-glibc")
    assert done.returncode == 1 and done.stdout.endswith("0 passed, 1 failed\n") and "[old-glibc]" in done.stdout


def test_what_the_machine_has_is_run(work):
    assert run_pytest(work, FORMS["mark"], "root old-glibc", sysroot="/").stdout.endswith("1 passed, 0 failed\n")


def test_a_misspelt_name_is_an_error(work):
    done = run_pytest(work, FORMS["mark"], "old-glib")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "old-glib," in done.stderr
    assert run_pytest(work, FORMS["mark"].replace("glibc", "glib"), "").stdout.endswith("0 passed, 1 failed\n")


def test_nothing_else_skips():
    skips = re.compile(r"pytest\.(mark\.)?(skip|importorskip|xfail)")
    assert [path.name for path in (ROOT / "tests").rglob("*.py") if skips.search(path.read_text())] == ["capabilities.py"]
