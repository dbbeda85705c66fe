import click

import ptxlab
from ptxlab._cli.bounds import bounds
from ptxlab._cli.execute import execute
from ptxlab._cli.lib import lib
from ptxlab._cli.replay import replay
from ptxlab._cli.run import run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(ptxlab.__version__, prog_name="ptxlab")
def main() -> None:
    """Test NVIDIA GPU code without the GPU.

    The exit status is 0 if all is well, 1 if your GPU code is at fault, and 2 if the call or the set-up is.
    """


@main.group()
def conform() -> None:
    """Record a GPU, and hold implementations to it or to error bounds."""


@conform.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def record(arguments: tuple[str, ...]) -> None:
    """Run the suite on a GPU, and store its results."""
    from ptxlab._cli.record import record

    record(arguments)


main.add_command(run)
main.add_command(execute)
main.add_command(lib)
conform.add_command(replay)
conform.add_command(bounds)
