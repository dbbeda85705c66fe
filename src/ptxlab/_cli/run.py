import contextlib
import io
import json
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ptxlab
from ptxlab._cli import report, watch_options
from ptxlab._cli.progress import LateProgress
from ptxlab._cli.watch_options import extents

if TYPE_CHECKING:
    from ptxlab._cli.buffers import ReturnedBuffer


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("file", type=click.Path(path_type=Path, readable=False, allow_dash=True))
@click.argument("arguments", nargs=-1)
@click.option("--kernel", "-k", metavar="NAME", help="Needed if the file has several.")
@click.option("--grid", default="1", metavar="X[,Y[,Z]]", show_default=True, help="Blocks.")
@click.option("--block", default="1", metavar="X[,Y[,Z]]", show_default=True, help="Threads in each block.")
@click.option("--cluster", metavar="X[,Y[,Z]]", help="Blocks in each cluster, unless the kernel says so itself.")
@click.option("--shared-mem", default=0, metavar="BYTES", help="Dynamic shared memory.")
@click.option("--gpu", metavar="GPU", help="Such as sm_90 or h100. By default, the oldest that runs the file.")
@click.option("--threads", type=int, metavar="N", help="Host threads. By default, one for each core.")
@click.option("--timeout", type=float, metavar="SECONDS")
@click.option("--nvrtc-option", "options", multiple=True, metavar="FLAG", help="For a .cu file, such as -DN=4.")
@click.option("--show", type=int, multiple=True, metavar="N", help="Print only argument N, from 0, and all of it.")
@click.option("--save", type=click.Path(path_type=Path), metavar="FOLDER", help="Write buffers there as argN.npy.")
@click.option("--strict", is_flag=True, help="Refuse a file that ptxas would refuse, and do not only warn.")
@watch_options.checking
@click.option("--trace", metavar="[BLOCK:]THREAD", help="Print one thread's instructions and values, such as 1,0:5.")
@click.option("--profile", is_flag=True, help="Print counts for each line of source.")
@click.option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Write the profile as a page too.")
@click.option("--json", "as_json", is_flag=True, help="Print the result or the error as one JSON object.")
def run(as_json: bool, **call: Any) -> None:
    """Launch one kernel of a .ptx, .cu or .ptxlaunch FILE, and show or save its buffers.

    \b
    Each argument of the kernel is one of:
      data.npy        a buffer from a file, which is left as it is
      f32x1024        a buffer of zeros; f32x32x32 has two dimensions
      f32x1024=FILL   FILL is a number, a list such as 1,2,3, `iota` or `rand`
      7, -2.5, 0xff   a scalar that takes the parameter's type
      i32=7           a scalar of that type
      null            a null pointer
    Types: u8 to u64, i8 to i64, f16, f32, f64, bf16, e4m3, e5m2.

    \b
    Example:
      ptxlab run saxpy.cu --grid 4 --block 256 1024 2.0 f32x1024=iota f32x1024=1
    """
    printed, sight = io.StringIO(), watch_options.Sight(as_json)
    output = contextlib.redirect_stdout(printed if as_json else sys.stdout)
    errors = report.errors(as_json, lambda: {"output": printed.getvalue(), **sight.as_json()})
    with errors, output, warnings.catch_warnings():
        # The place that a warning has in Python would be a line of this command.
        warnings.showwarning = lambda message, category, *_: click.echo(f"{category.__name__}: {message}", err=True)
        name, results = _launch(sight, **call)
    if as_json:
        described = [result.as_json() for result in results]
        click.echo(
            json.dumps(
                {"ok": True, "kernel": name, "buffers": described, "output": printed.getvalue(), **sight.as_json()}
            )
        )
    else:
        for result in results:
            click.echo(result.as_text(everything=bool(call["show"])))


def _launch(
    sight: watch_options.Sight,
    file: Path,
    arguments: tuple[str, ...],
    kernel: str | None,
    grid: str,
    block: str,
    cluster: str | None,
    shared_mem: int,
    options: tuple[str, ...],
    show: tuple[int, ...],
    save: Path | None,
    checks: tuple[str, ...],
    seed: int | None,
    suppress: Path | None,
    sarif: Path | None,
    trace: str | None,
    profile: bool,
    html: Path | None,
    **limits: Any,
) -> "tuple[str, list[ReturnedBuffer]]":
    from ptxlab._cli import buffers

    shapes: tuple[Sequence[int], Sequence[int]] = extents("--grid", grid), extents("--block", block)
    saved = None
    if file.suffix == ".ptxlaunch":
        from ptxlab._cli import replayed
        from ptxlab._device.saved import SavedLaunch

        if arguments or kernel or cluster or shared_mem or (grid, block) != ("1", "1"):
            raise ptxlab.SetupError(f"{file} has its own kernel, shape and arguments")
        saved = SavedLaunch(file)
        shapes, kernel, limits["gpu"] = saved.shape[:2], saved.kernel, limits["gpu"] or saved.gpu
    cluster_shape = None if cluster is None else extents("--cluster", cluster)
    values = [buffers.parse(text, position) for position, text in enumerate(arguments)]
    arrays = {at: value for at, value in enumerate(values) if buffers.is_buffer(value)}
    if cluster and file.suffix == ".cu":
        limits["gpu"] = limits["gpu"] or "sm_90"
    device = ptxlab.Device(checks=",".join(checks), seed=seed, suppress=suppress or (), **limits)
    device._watched = sight.extend(device._watched, trace, shapes, profile, html, sarif)
    device._loads_once = True
    source = saved.ptx if saved else report.read_input(file) if str(file) == "-" else file
    module = device.load(source, nvrtc_options=options)
    if not module.kernel_names:
        raise ptxlab.LaunchError(f"{file} has no kernel; a template gives one only if it is instantiated")
    if kernel is None and len(module.kernel_names) > 1:
        raise ptxlab.LaunchError(f"choose a kernel with --kernel; {file} has {', '.join(module.kernel_names)}")
    chosen = module.get_function(module.kernel_names[0] if kernel is None else kernel)
    arrays = replayed.arrays_of(saved, chosen) if saved else arrays
    if stray := [position for position in show if position not in arrays]:
        raise ptxlab.SetupError(f"--show {stray[0]} is not a buffer; the buffers are arguments {list(arrays)}")
    paths = buffers.destinations(save, arguments, list(arrays)) if save else {}
    with (
        contextlib.closing(LateProgress(chosen.name, "blocks")) as progress,
        progress.yielding_to_output(),
        sight.reporting(chosen._program),
    ):
        chosen._loaded.options = chosen._loaded.options._replace(progress=progress)
        if saved:
            replayed.launch(saved, chosen)
        else:
            chosen(*shapes, values, shared_mem, cluster=cluster_shape)
    for position, path in paths.items():
        buffers.save(path, arrays[position])
    shown = show or (() if save else arrays)
    results = (buffers.ReturnedBuffer(at, array, paths.get(at), at in shown) for at, array in arrays.items())
    return chosen.name, [result for result in results if result.is_shown or result.path]
