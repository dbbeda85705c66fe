import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptxlab._cli import report

if TYPE_CHECKING:
    from ptxlab._toolkit.kit import Toolkit


@click.group()
def toolkit() -> None:
    """Install NVIDIA's compilers side by side, and ask what they take."""


def _describe(kit: "Toolkit") -> dict[str, Any]:
    has_tiles = kit.has("tileiras")
    disassembler = kit.disassembler_version
    return {
        "toolkit": kit.name,
        "release": kit.release,
        "max_ptx": str(kit.max_ptx),
        "archs": kit.archs,
        "tools": [
            name for name in ("ptxas", "nvrtc", "nvvm", "nvjitlink", "tileiras", "tileirdisasm") if kit.has(name)
        ],
        "bytecode_versions": [*map(str, kit.bytecode_versions)] if has_tiles else [],
        "tile_archs": kit.tile_archs if has_tiles else [],
        "disassembler_version": disassembler and str(disassembler),
        "origin": kit.origin,
        "ptxas": str(kit.ptxas),
    }


def _show(kits: "list[Toolkit]", as_json: bool) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        rows = list(pool.map(_describe, kits))
    if as_json:
        click.echo(json.dumps(rows))
        return
    if not rows:
        click.echo("There is no toolkit here. Run `ptxlab toolkit install 13.0`.")
    for row in rows:
        tools = [
            f"{name} (bytecode to {row['bytecode_versions'][-1]})" if name == "tileiras" else name
            for name in row["tools"]
        ]
        span = f"{row['archs'][0]} to {row['archs'][-1]}"
        click.echo(f"{row['release']:<9} PTX {row['max_ptx']}  {span:<17} {row['origin']}: {', '.join(tools)}")


@toolkit.command("list")
@click.option("--json", "as_json", is_flag=True)
def list_(as_json: bool) -> None:
    """List those that ptxlab installed, and those in the Python environment, CUDA_HOME and PATH."""
    from ptxlab._toolkit import search

    with report.errors(as_json):
        broken: list[str] = []
        _show(search.available(broken), as_json)
    for complaint in broken:
        click.echo(f"Left out: {complaint}", err=True)


@toolkit.command()
@click.argument("releases", nargs=-1, required=True)
@click.option(
    "--with",
    "extras",
    multiple=True,
    metavar="TOOL",
    help="nvrtc, nvvm, nvjitlink or tileiras. Repeat it, or use commas.",
)
@click.option("--json", "as_json", is_flag=True)
def install(releases: tuple[str, ...], extras: tuple[str, ...], as_json: bool) -> None:
    """Install ptxas of RELEASES such as 12.8 into ptxlab's cache, with pip and its settings."""
    from ptxlab._toolkit import search, wheels

    components = [name.lower() for name in report.split(extras)]
    with report.errors(as_json, on_interrupt="Nothing is left half installed."):
        for release in releases:
            wheels.parse_release(release)
        for release in releases:
            wheels.install(release, components, lambda text: click.echo(text, err=True))
        _show([*map(search.find, dict.fromkeys(releases))], as_json)


@toolkit.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--toolkit", "name", metavar="RELEASE", help="With --target: would its tileiras take the file?")
@click.option("--target", metavar="GPU")
@click.option("--json", "as_json", is_flag=True)
def bytecode(file: Path, name: str | None, target: str | None, as_json: bool) -> None:
    """Print the version of a Tile IR FILE."""
    from ptxlab._toolkit import search, tiles

    if name and not target:
        raise click.UsageError("--toolkit needs --target")
    with report.errors(as_json):
        version = tiles.bytecode_version(file)
        mismatch = tiles.tile_mismatch(version, search.find(name), target) if target else None
    described = {"ok": not mismatch, "bytecode_version": str(version), "mismatch": mismatch}
    click.echo(json.dumps(described) if as_json else mismatch or str(version))
    raise SystemExit(bool(mismatch))
