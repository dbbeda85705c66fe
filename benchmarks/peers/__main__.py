"""Prints ptxlab's time beside its peers', and fails if a result is wrong or a target against PoCL is missed."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

# Idle threads of these would spin, and count as CPU time.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TRITON_DEFAULT_FP_FUSION": "1"}

from . import chart, runners, slow
from .jobs import JOBS

ROUNDS, MOST_ON_AVERAGE, MOST = 9, 0.5, 1.5
_SLOW = {"gpuocelot": "gpuocelot", "Numba's simulator": "numba", "Triton's interpreter": "triton"}
_COLUMNS = ("ptxlab", "tier 1", "PoCL", "plain C", *_SLOW)


def measure(name):
    """The best of the rounds, in each of which every quick peer has a turn."""
    job = JOBS[name]()
    runs = {"ptxlab": runners.on_ptxlab(name, job), "tier 1": runners.on_ptxlab(name, job, tier=1)}
    runs["PoCL"] = runners.on_pocl(name, job)
    if runners.is_in_c(name):
        runs["plain C"] = runners.on_c(name, job)
    rounds = [{peer: run() for peer, run in runs.items()} for _ in range(ROUNDS)]
    for peer, (_, result) in rounds[-1].items():
        if not job.is_met_by(result):
            sys.exit(f"{name}: the result of {peer} is wrong")
    if rounds[-1]["ptxlab"][1].tobytes() != rounds[-1]["tier 1"][1].tobytes():
        sys.exit(f"{name}: the tiers differ")
    return {peer: min(each[peer][0] for each in rounds) for peer in runs}


def _cell(seconds):
    return seconds if isinstance(seconds, str) else f"{1e3 * seconds:,.{int(seconds < 0.1)}f}"


def _line(name, ratio, cells):
    padded = (cell.rjust(max(len(column), 7)) for cell, column in zip(cells, _COLUMNS, strict=True))
    print(f"| {name:<14} | {ratio:>9} | {' | '.join(padded)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="peers", description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"some of: {', '.join(JOBS)}")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument("--quick", action="store_true", help="leave out the simulators, which take minutes")
    options, times = parser.parse_args(), {}
    if unknown := set(options.kernels) - set(JOBS):
        parser.error(f"there is no kernel {min(unknown)!r}")
    _line("CPU ms", "Over PoCL", _COLUMNS)
    for name in options.kernels or JOBS:
        row = times[name] = measure(name)
        for column, peer in _SLOW.items():
            if not options.quick and slow.applies(peer, name):
                row[column] = slow.seconds(peer, name)
        _line(name, f"{row['ptxlab'] / row['PoCL']:.2f}", [_cell(row.get(column, "")) for column in _COLUMNS])
    ratios = [row["ptxlab"] / row["PoCL"] for row in times.values()]
    mean = statistics.geometric_mean(ratios)
    print(f"Over PoCL: geometric mean {mean:.2f} (at most {MOST_ON_AVERAGE}), worst {max(ratios):.2f} (at most {MOST})")
    if options.chart:
        options.chart.write_text(chart.draw(times))
    return mean > MOST_ON_AVERAGE or max(ratios) > MOST


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        # So that nothing is fused sooner than it would be for a newcomer.
        os.environ["PTXLAB_CACHE_DIR"] = cache
        sys.exit(main())
