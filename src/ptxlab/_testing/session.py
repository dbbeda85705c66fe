"""Where pytest's tests meet lanes. Only a suite that uses the plugin imports this."""

import fnmatch
import glob
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from ptxlab._errors import SetupError
from ptxlab._ptx.target import Version
from ptxlab._testing import golden_files
from ptxlab._testing.lanes import Choices, Lane, Unmet, driver_ceiling
from ptxlab._testing.ledger import Facts
from ptxlab._testing.needs import Needs
from ptxlab._testing.options import GOLDEN, GPU, LANE, TOOLKIT, listed

_CHOICES = pytest.StashKey[Choices]()
_SELECTION = pytest.StashKey["ToolkitAndGpu"]()


class ToolkitAndGpu(NamedTuple):
    """One repeat of a test."""

    toolkit: str | None
    gpu: str | None
    id: str


def choices(config: pytest.Config) -> Choices:
    if _CHOICES not in config.stash:
        bytecode = config.option.ptxlab_bytecode
        selected = listed(config.option.ptxlab_gpu), listed(config.option.ptxlab_toolkit)
        config.stash[_CHOICES] = Choices(
            config.option.ptxlab_device, *selected, Version.of(bytecode) if bytecode else None
        )
    return config.stash[_CHOICES]


def validate(config: pytest.Config, is_local: bool) -> None:
    """Toolkits and cards are looked for only where the tests run."""
    try:
        chosen = choices(config)
        if chosen.gpus:
            from ptxlab._engine import gpus

            [*map(gpus.find, chosen.gpus)]
        if is_local and chosen.cards:
            driver_ceiling(chosen.cards[0])
        if is_local and chosen.toolkit_names and len(chosen.toolkits) < len(chosen.toolkit_names):
            raise SetupError("--ptxlab-toolkit names one release twice")
    except SetupError as error:
        raise pytest.UsageError(f"ptxlab: {error}") from None


def parametrize(metafunc: pytest.Metafunc) -> None:
    chosen, used = choices(metafunc.config), metafunc.fixturenames
    toolkits: list[str | None] = [*chosen.toolkits] if TOOLKIT in used or GOLDEN in used else []
    gpus: list[str | None] = [*chosen.gpus] if GPU in used else []
    selections = [
        ToolkitAndGpu(toolkit, gpu, "-".join(filter(None, (toolkit if chosen.toolkit_names else None, gpu))))
        for toolkit in toolkits or [None]
        for gpu in gpus or [None]
    ]
    ids = [each.id or getattr(pytest, "HIDDEN_PARAM", "ptxlab") for each in selections]
    metafunc.parametrize(LANE, selections, indirect=True, ids=ids, scope="session")


def _selection(item: pytest.Item) -> ToolkitAndGpu | None:
    """It is kept, since `prepare` puts the lane in its place."""
    if _SELECTION not in item.stash and (given := getattr(item, "callspec", None)) and LANE in given.params:
        item.stash[_SELECTION] = given.params[LANE]
    return item.stash.get(_SELECTION, None)


def _plain_name(item: pytest.Item) -> str:
    """Within its module, and without the toolkit and the GPU."""
    name, _, parameters = item.nodeid.partition("::")[2].partition("[")
    parameters = parameters.rpartition("]")[0]
    if selection := _selection(item):
        own = selection.id or ("" if hasattr(pytest, "HIDDEN_PARAM") else "ptxlab")
        if own:
            parameters = f"-{parameters}-".replace(f"-{own}-", "-", 1)[1:-1]
    name = name.partition("@")[0].replace("::", ".")
    return f"{name}[{parameters}]" if parameters else name


def relative(config: pytest.Config, path: Path) -> str:
    return Path(os.path.relpath(path, config.rootpath)).as_posix()


def owner_of(item: pytest.Item) -> str:
    return relative(item.config, golden_files.stem_of(item.path, _plain_name(item)))


def facts_of(item: pytest.Item) -> Facts:
    used = getattr(item, "fixturenames", ())
    tier = "device" if GPU in used else "assembler" if TOOLKIT in used else "host"
    test = f"{relative(item.config, item.path)}::{_plain_name(item)}"
    return Facts(tier=tier, test=test, ceilings={}, is_the_device=False, owner=owner_of(item), goldens=[], updates=[])


def _needs_of(item: pytest.Item) -> Needs:
    needs = Needs()
    try:
        for marker in item.iter_markers("ptxlab"):
            if marker.args:
                raise SetupError("it takes keywords only, such as ptx='8.0'")
            needs.add(marker.kwargs)
    except SetupError as error:
        problem = f"the ptxlab marker is malformed: {error}"
    else:
        return needs
    pytest.fail(problem, pytrace=False)


def _is_ours(item: pytest.Item, fixture: str) -> bool:
    """A project may wrap ours in one of the same name, which takes parameters."""
    definitions = item._fixtureinfo.name2fixturedefs[fixture]  # type: ignore[attr-defined]
    return LANE in definitions[-1].argnames


def prepare(item: pytest.Item, facts: Facts) -> None:
    """Skips the test, or hands its lane to its fixtures."""
    needs, chosen, selection = _needs_of(item), choices(item.config), _selection(item)
    used = getattr(item, "fixturenames", ())
    given = item.callspec.params if hasattr(item, "callspec") else {}
    for name, ours in (("gpu", GPU), ("toolkit", TOOLKIT)):
        if ours in used and name in given and _is_ours(item, name):
            pytest.fail(f"{name} takes no parameter: use --ptxlab-{name}, or the ptxlab marker", pytrace=False)
    runs = GPU in used
    compiles = TOOLKIT in used or needs.tools or (not runs and bool(needs.versions or needs.targets or needs.forms))
    facts["tier"] = "device" if runs or needs.hardware else "assembler" if compiles else "host"
    # A test that is not repeated over the toolkits must be content with each.
    names = [selection.toolkit] if selection and selection.toolkit else [*chosen.toolkits] if compiles else []
    for toolkit in [*map(chosen.toolkits.get, names)] if names else (None,):
        ceilings = {toolkit.name: str(toolkit.max_ptx)} if toolkit else {}
        try:
            lane = chosen.resolve(needs, toolkit, compiles, runs, selection.gpu if selection else None)
        except Unmet as unmet:
            facts["ceilings"], facts["is_the_device"] = ceilings, unmet.is_the_device
            raise pytest.skip.Exception(str(unmet), _use_item_location=True) from None
        facts["ceilings"] |= ceilings
    if selection:
        item.callspec.params[LANE] = lane  # type: ignore[attr-defined]


def lane_of(request: pytest.FixtureRequest) -> Lane:
    if not isinstance(lane := getattr(request, "param", None), Lane):
        pytest.fail("ptxlab's fixtures must be named as arguments of a test function or of its fixtures", pytrace=False)
    return lane


def covers_the_suite(config: pytest.Config) -> bool:
    """Whether the paths on the command line leave out no test file."""
    given = [(config.invocation_params.dir / each).resolve() for each in config.args]
    patterns = config.getini("testpaths") or ["."]
    tops = [
        config.rootpath / path
        for each in patterns
        for path in glob.glob(each, root_dir=config.rootpath, recursive=True)
    ]

    def is_covered(path: Path) -> bool:
        if any(map(path.resolve().is_relative_to, given)):
            return True
        if not path.is_dir():
            return not any(fnmatch.fnmatch(path.name, pattern) for pattern in config.getini("python_files"))
        is_passed_over = any(fnmatch.fnmatch(path.name, pattern) for pattern in config.getini("norecursedirs"))
        is_passed_over |= path.is_symlink() or (path / "pyvenv.cfg").exists()
        return (is_passed_over and path not in tops) or all(map(is_covered, path.iterdir()))

    return all(map(is_covered, tops))
