import json

import click

from ptxlab._cli import report


@click.command()
@click.argument("name", type=click.Choice(["gpuocelot", "cuda", "cudart"]))
@click.option("--json", "as_json", is_flag=True)
def lib(name: str, as_json: bool) -> None:
    """Print the path of a drop-in library. All are in one folder, libcudart.so.12 too."""
    from ptxlab._exec.environment import library

    with report.errors(as_json):
        path = library(name)
    click.echo(json.dumps({"ok": True, "path": str(path)}) if as_json else path)
