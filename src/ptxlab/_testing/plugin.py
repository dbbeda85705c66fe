"""The hooks and fixtures. Every suite in the environment loads this, so the rest is imported only when it is used."""

import collections
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ptxlab._testing import golden_files, options
from ptxlab._testing.ledger import Collected, Facts, Ledger
from ptxlab._testing.summary import SessionSummary

if TYPE_CHECKING:
    from ptxlab._testing.compilers import ActiveToolkit
    from ptxlab._testing.devices import Gpu
    from ptxlab._testing.goldens import Golden
    from ptxlab._testing.lanes import Lane

_FACTS = pytest.StashKey[Facts]()
_NARROWING = ("lf", "stepwise", "ignore", "ignore_glob")
"""Options that leave tests out without deselecting them."""


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


def pytest_configure(config: pytest.Config) -> None:
    needs = "ptx, target, form, nvrtc, tileiras, bytecode, disassembler, hardware"
    config.addinivalue_line("markers", f"ptxlab({needs}): skip the test unless the toolkit and the device have these.")
    config.pluginmanager.register(_Run(config), "ptxlab-run")
    if options.selects_anything(config):
        from ptxlab._testing import session

        session.validate(config, is_local=all(each.endswith("popen") for each in getattr(config.option, "tx", ())))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if options.LANE in metafunc.fixturenames:
        from ptxlab._testing import session

        session.parametrize(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if options.LANE in getattr(item, "fixturenames", ()) or item.get_closest_marker("ptxlab"):
        from ptxlab._testing import session

        item.stash[_FACTS] = session.facts_of(item)
        session.prepare(item, item.stash[_FACTS])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = yield
    if _FACTS in item.stash:
        outcome.get_result().ptxlab = item.stash[_FACTS]


@pytest.fixture(scope="session")
def _ptxlab_lane(request: pytest.FixtureRequest) -> "Lane":
    from ptxlab._testing import session

    return session.lane_of(request)


@pytest.fixture(scope="session")
def _ptxlab_gpu() -> None: ...


@pytest.fixture(scope="session")
def _ptxlab_toolkit() -> None: ...


@pytest.fixture(scope="session")
def _ptxlab_golden() -> None: ...


@pytest.fixture(scope="session")
def gpu(_ptxlab_lane: "Lane", _ptxlab_gpu: None, pytestconfig: pytest.Config) -> "Gpu":
    """A ptxlab.Device: the emulator, a card, or both. It is repeated over --ptxlab-gpu."""
    from ptxlab._testing.devices import Gpu

    return Gpu(
        _ptxlab_lane, compares=pytestconfig.option.ptxlab_device == "both", watched=options.watched(pytestconfig)
    )


@pytest.fixture(scope="session")
def toolkit(_ptxlab_lane: "Lane", _ptxlab_toolkit: None) -> "ActiveToolkit":
    """NVIDIA's compilers, with this test's target and ceilings. It is repeated over --ptxlab-toolkit."""
    from ptxlab._testing.compilers import ActiveToolkit

    if _ptxlab_lane.toolkit is None:
        pytest.fail("toolkit must be named as an argument of the test or of its fixtures", pytrace=False)
    return ActiveToolkit(_ptxlab_lane.toolkit, _ptxlab_lane)


@pytest.fixture
def golden(_ptxlab_lane: "Lane", _ptxlab_golden: None, request: pytest.FixtureRequest) -> "Golden":
    """golden(ptx) compares with the test's baseline in ptx_goldens."""
    from ptxlab._testing.goldens import Golden

    ceiling, config = _ptxlab_lane.ptx if _ptxlab_lane.toolkit else None, request.config
    return Golden(config.rootpath, request.node.stash[_FACTS], ceiling, config.option.ptxlab_update)


class _Run:
    """Keeps the ledger. Under xdist the workers collect, and the controller judges."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._demands, self._ledger = config, options.demands(config), Ledger()
        self._items: list[pytest.Item] = []
        self._folders: set[Path] = set()
        self._is_partial = any(getattr(config.option, name, None) for name in _NARROWING)
        self._summary: SessionSummary | None = None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._folders.add(collector.path.parent if isinstance(collector, pytest.File) else collector.path)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_deselected(self) -> None:
        self._is_partial = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._ledger.note(report)

    def pytest_collection_finish(self) -> None:
        collected = Collected(baselines=[], owners={}, is_partial=self._is_partial)
        if folders := [folder for folder in self._folders if (folder / golden_files.GOLDENS).is_dir()]:
            from ptxlab._testing import session

            config, owners = self._config, collections.defaultdict(list)
            for item in self._items:
                owners[session.owner_of(item)].append(item.nodeid)
            narrowed = {
                (config.invocation_params.dir / each.partition("::")[0]).resolve()
                for each in config.args
                if "::" in each
            }
            whole = (
                set()
                if getattr(config.option, "lf", False)
                else {item.path for item in self._items if item.path.resolve() not in narrowed}
            )
            stored = [path for path, module in golden_files.stored(folders) if module in whole or not module.exists()]
            collected["baselines"], collected["owners"] = (
                [session.relative(config, path) for path in stored],
                dict(owners),
            )
        self._ledger.collections.append(collected)
        getattr(self._config, "workeroutput", {})["ptxlab"] = collected

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if collected := getattr(node, "workeroutput", {}).get("ptxlab"):
            self._ledger.collections.append(collected)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._ledger.note(report, getattr(report, "worker_id", ""))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        config, demands, ledger = self._config, self._demands, self._ledger
        is_asked = demands.tiers or config.option.ptxlab_json
        is_dry = config.option.collectonly or getattr(config.option, "setuponly", False)
        if hasattr(config, "workerinput") or is_dry or not (ledger.is_used or is_asked):
            return
        is_partial = exitstatus != pytest.ExitCode.OK or any(each["is_partial"] for each in ledger.collections)
        if demands.skips and not is_partial:
            from ptxlab._testing.session import covers_the_suite

            is_partial = not covers_the_suite(config)
        self._summary = SessionSummary(ledger, demands, config.rootpath, is_partial)
        if config.option.ptxlab_json:
            self._summary.write_json(config.invocation_params.dir / config.option.ptxlab_json)
        for junit in (each for each in config.pluginmanager.get_plugins() if type(each).__name__ == "LogXML"):
            for number, problem in enumerate(self._summary.problems, 1):
                junit.pytest_runtest_logreport(_failure(f"ptxlab::problem_{number}", problem))
        if self._summary.problems and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("ptxlab")
            for line in self._summary.lines():
                terminalreporter.line(line)
            for problem in self._summary.problems:
                terminalreporter.line(f"FAILED: {problem}", red=True, bold=True)
                # So that pytest's last line does not read as a success.
                terminalreporter.stats.setdefault("failed", []).append(_failure("ptxlab", problem))


def _failure(name: str, problem: str) -> pytest.TestReport:
    return pytest.TestReport(name, ("", None, name), {}, "failed", problem, "call")
