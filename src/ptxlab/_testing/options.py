"""The plugin's command line."""

import functools
import os
import re
from typing import TYPE_CHECKING

import pytest

from ptxlab._errors import SetupError
from ptxlab._testing.ledger import TIERS
from ptxlab._testing.summary import Demands

if TYPE_CHECKING:
    from ptxlab._tools.settings import Settings

LANE, GPU, TOOLKIT, GOLDEN = "_ptxlab_lane", "_ptxlab_gpu", "_ptxlab_toolkit", "_ptxlab_golden"
"""Fixtures behind ours. They tell ours from a project's own `gpu` or `toolkit`."""
SET_BY_CI = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION")


def add(parser: pytest.Parser) -> None:
    option = parser.getgroup("ptxlab", "testing GPU code (ptxlab)").addoption
    option("--ptxlab-device", choices=("emulator", "cuda", "both"), default="emulator", help="What the gpu fixture is.")
    several = functools.partial(option, action="append")
    several("--ptxlab-gpu", metavar="GPUS", help="Repeat the tests that use gpu, such as over sm_75,h100.")
    several("--ptxlab-toolkit", metavar="RELEASES", help="Repeat those that use toolkit, such as over 12.8,13.5.")
    option("--ptxlab-bytecode", metavar="VERSION", help="The newest Tile IR to emit.")
    several("--ptxlab-require", metavar="TIERS", help=f"Fail if one of these ran nothing: {', '.join(TIERS)}, or all.")
    several("--ptxlab-check", metavar="NAMES", help="Check the emulator's kernels: race, init, sync.")
    option("--ptxlab-seed", type=int, metavar="N", help="Shuffle the emulator's schedules.")
    option("--ptxlab-suppress", metavar="FILE", help="Hazards to leave out.")
    option("--ptxlab-update", action="store_true", help="Rewrite goldens, and remove orphans.")
    option("--ptxlab-json", metavar="FILE", help="Write what ran, and what was skipped and why.")
    parser.addini("ptxlab_skips", "How many tests each PTX ceiling skips, in lines such as `8.8 = 3`.", type="linelist")


def listed(texts: list[str] | None) -> list[str]:
    return list(dict.fromkeys(word.strip() for text in texts or () for word in text.split(",")))


def selects_anything(config: pytest.Config) -> bool:
    given = config.option
    selections = (given.ptxlab_gpu, given.ptxlab_toolkit, given.ptxlab_bytecode)
    return given.ptxlab_device != "emulator" or any(each is not None for each in selections)


def watched(config: pytest.Config) -> "Settings":
    from ptxlab._tools import settings

    given = config.option
    if (given.ptxlab_check or given.ptxlab_seed is not None) and given.ptxlab_device == "cuda":
        raise pytest.UsageError("--ptxlab-check and --ptxlab-seed need the emulator: use --ptxlab-device=both")
    try:
        rules = config.invocation_params.dir / given.ptxlab_suppress if given.ptxlab_suppress else ()
        return settings.read(listed(given.ptxlab_check), given.ptxlab_seed, rules)
    except SetupError as error:
        raise pytest.UsageError(str(error)) from None


def demands(config: pytest.Config) -> Demands:
    given = config.option
    if given.ptxlab_check or given.ptxlab_suppress or given.ptxlab_seed is not None:
        watched(config)
    tiers = listed(config.option.ptxlab_require)
    if unknown := [tier for tier in tiers if tier not in (*TIERS, "all")]:
        raise pytest.UsageError(f"--ptxlab-require takes {', '.join(TIERS)} or all, not {unknown[0]!r}")
    skips = {}
    for line in config.getini("ptxlab_skips"):
        if not (found := re.fullmatch(r"((?:[1-9]|10)\.\d+)\s*[=:]\s*(\d+)\s*(?:#.*)?", line.strip())):
            raise pytest.UsageError(f"ptxlab_skips takes a line such as `8.8 = 3` for each PTX ceiling, not {line!r}")
        if found[1] in skips:
            raise pytest.UsageError(f"ptxlab_skips pins PTX {found[1]} twice")
        skips[found[1]] = int(found[2])
    for name in SET_BY_CI if config.option.ptxlab_update else ():
        if os.environ.get(name, "").lower() not in ("", "0", "false"):
            raise pytest.UsageError(
                f"--ptxlab-update is refused on CI ({name} is set): update goldens where you commit"
            )
    return Demands([*TIERS] if "all" in tiers else tiers, skips, config.option.ptxlab_update)
