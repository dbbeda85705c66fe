"""A plugin that gives tests the outside data, and says at the end of a run how many had to do without it.

The counts are taken from the tests' reports, which xdist's workers send to the controller.
"""

import os
from pathlib import Path

import pytest

_REASON = "PTXLAB_SHARED does not name the folder of outside test data"


@pytest.fixture
def shared_data(record_property):
    """The folder of outside kernels and cases."""
    folder = os.environ.get("PTXLAB_SHARED")
    record_property("has_outside_data", bool(folder))
    if not folder:
        pytest.skip(_REASON)
    return Path(folder)


def pytest_addoption(parser):
    parser.addoption(
        "--require-outside-data", action="store_true", help="Fail if a test lacks the outside data, or none uses it."
    )


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Tally(config.getoption("--require-outside-data")))


class Tally:
    def __init__(self, is_required):
        self.is_required, self.skipped, self.used = is_required, 0, 0

    @property
    def fails(self):
        return self.is_required and (self.skipped > 0 or self.used == 0)

    def pytest_runtest_logreport(self, report):
        has_data = dict(report.user_properties).get("has_outside_data")
        if report.skipped and has_data is False:
            self.skipped += 1
        elif report.when == "call" and not report.skipped and has_data:
            self.used += 1

    def pytest_sessionfinish(self, session):
        if self.fails and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_unconfigure(self, config):
        """Only this hook comes after pytest's own last line."""
        write = config.get_terminal_writer().line
        if self.skipped:
            tests = "1 test was" if self.skipped == 1 else f"{self.skipped} tests were"
            write(f"{tests} skipped for want of outside data.", yellow=True)
            write("To run them, set PTXLAB_SHARED to its folder: see 'Outside data' in CONTRIBUTING.md.", yellow=True)
        if self.fails:
            write(f"FAILED: outside data is required, but {self.used} used it and {self.skipped} lacked it.", red=True)
