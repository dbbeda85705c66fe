import contextlib
import os

import click


@click.command()
def dap() -> None:
    """Speak the Debug Adapter Protocol on standard input and output, for an editor."""
    from ptxlab._exec.debugging.adapter import DebugAdapter

    # A thread is left reading, and Python's own standard input would not let it exit.
    requests = os.fdopen(0, "rb", closefd=False)
    # An editor may just go.
    with contextlib.suppress(BrokenPipeError), os.fdopen(1, "wb", closefd=False) as responses:
        DebugAdapter(requests, responses).run()
