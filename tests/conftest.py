import functools
import importlib.util
import inspect
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

pytest_plugins = ["outside_data"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def ptxas():
    """NVIDIA's assembler, from the wheel in the `dev` extra."""
    roots = importlib.util.find_spec("nvidia").submodule_search_locations
    return next(path for root in roots for path in Path(root).glob("cu13/bin/ptxas"))


# Before click 8.2, the runner mixes the two streams unless it is told not to.
if "mix_stderr" in inspect.signature(CliRunner).parameters:
    CliRunner.__init__ = functools.partialmethod(CliRunner.__init__, mix_stderr=False)
