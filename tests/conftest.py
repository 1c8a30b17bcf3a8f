"""The closing line of a test run, and the fixtures that every test may use."""

import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def work():
    """A scratch folder that a worker which has dropped root can still reach, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="perfguard-test-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
