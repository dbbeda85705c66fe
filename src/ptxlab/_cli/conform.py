import click

from ptxlab._cli.bounds import bounds
from ptxlab._cli.fit import fit
from ptxlab._cli.replay import replay


@click.group(commands=[replay, bounds, fit])
def conform() -> None:
    """Record a GPU, and hold implementations to it or to error bounds."""


@conform.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def record(arguments: tuple[str, ...]) -> None:
    """Run the suite on a GPU, and store its results."""
    from ptxlab._cli.record import record

    record(arguments)
