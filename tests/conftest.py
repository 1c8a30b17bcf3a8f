"""The quick subset, the `needs` mark, the closing line of a test run, and the fixtures that every test may use."""

import signal
import tempfile
import threading
from pathlib import Path

import pytest

# So that the shared steps, too, show the values of a check that fails.
pytest.register_assert_rewrite("fleet", "harness", "living", "recordings", "releases", "reports", "safety", "shapes")

import capabilities  # noqa: E402 (it imports harness, which must be registered first)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the tests marked quick")


def pytest_ignore_collect(collection_path, config):
    """The others may import what the quick subset does not install."""
    if config.getoption("--quick") and collection_path.match("test_*.py"):
        return "pytest.mark.quick" not in collection_path.read_text() or None


def pytest_configure(config):
    if unknown := set(capabilities.required()) - set(capabilities.CAPABILITIES):
        raise pytest.UsageError(f"TEST_REQUIRE lists {', '.join(sorted(unknown))}, which capabilities.py does not define")
    if config.getoption("--quick"):
        config.option.markexpr = "quick"
    if threading.current_thread() is threading.main_thread():
        prepare_signals()


def prepare_signals():
    # A run that is told to end still stops its servers and removes its folders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under nohup or `&` these are ignored, and children would inherit that. A handler is not inherited.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def work():
    """A scratch folder that a worker which has dropped root can still reach, unlike pytest's own."""
    with tempfile.TemporaryDirectory(prefix="perfguard-test-", ignore_cleanup_errors=True) as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Before any fixture is made, since that may need them too."""
    capabilities.need(*(name for mark in item.iter_markers("needs") for name in mark.args))


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
