import sys

import click

from ptxlab._cli import report


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def debug(command: tuple[str, ...]) -> None:
    """Run COMMAND as `exec` does, and with its options, under a debugger of its kernels.

    Commands come from standard input: `help` lists them.

    \b
    Example:
      ptxlab debug --check race -- ./a.out
    """
    from ptxlab._exec.debugging.terminal import Terminal

    with report.errors(as_json=False):
        sys.exit(Terminal(command).run())
