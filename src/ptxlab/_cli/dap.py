import os
import sys

import click


@click.command()
def dap() -> None:
    """Speak the Debug Adapter Protocol on standard input and output, for an editor."""
    from ptxlab._exec.debugging.adapter import DebugAdapter

    # A thread is left reading, and Python's own standard input would not let it exit.
    DebugAdapter(os.fdopen(0, "rb", closefd=False), sys.stdout.buffer).run()
