import importlib
from typing import Any

import click

import ptxlab
from ptxlab._cli import report

_COMMANDS = {
    name: name for name in "catalog check dap debug diff floor lib matrix retarget run toolkit conform".split()
} | {"exec": "execute"}


class _Lazy(click.Group):
    """Imports only the command that is called, since `check` must start fast."""

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with report.whole_output():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with report.whole_output():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _COMMANDS.get(cmd_name)
        return getattr(importlib.import_module(f"ptxlab._cli.{name}"), name) if name else None


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(ptxlab.__version__, prog_name="ptxlab")
def main() -> None:
    """Test NVIDIA GPU code without the GPU.

    The exit status is 0 if all is well, 1 if your GPU code is at fault, and 2 if the call or the set-up is.
    """
