"""The speed of the approximate functions. With a file of a card's tables, also how often the built-in ones agree."""

import os
import subprocess
import sys
import time

import numpy as np

import ptxlab

COUNT, REPEATS, MOST_NANOSECONDS = 1 << 20, 16, 2.5
RANGES = {"rcp": (1, 2), "sqrt": (1, 4), "rsqrt": (1, 4), "ex2": (-8, 8), "lg2": (0.25, 4), "sin": (-4, 4)}
RANGES |= {"cos": (-4, 4), "tanh": (-4, 4)}


def kernel(body):
    return ptxlab.load(
        f""".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 p) {{
        .reg .b32 x, i, t; .reg .b64 a; ld.param.u64 a, [p]; mov.u32 i, %ctaid.x; mov.u32 t, %tid.x;
        mad.lo.u32 i, i, 256, t; mad.wide.u32 a, i, 4, a; ld.global.b32 x, [a]; {body} st.global.b32 [a], x; }}""",
        threads=1,
    ).get_function("k")


def samples(name):
    return np.random.default_rng(0).uniform(*RANGES[name], COUNT).astype(np.float32)


def results():
    found = np.stack([samples(name) for name in RANGES])
    for name, row in zip(RANGES, found, strict=True):
        kernel(f"{name}.approx.f32 x, x;")(COUNT // 256, 256, (row,))
    return found


def nanoseconds(form):
    """CPU time for each element, best of five. The negation keeps a chain of powers finite."""
    chain, data, times = kernel(f"{form} x, x; neg.f32 x, x;" * REPEATS), samples("rcp"), []
    for _ in range(5):
        started = time.process_time()
        chain(COUNT // 256, 256, (data,))
        times.append(time.process_time() - started)
    return min(times) / COUNT / REPEATS * 1e9


def main(card=None):
    times = {
        form: nanoseconds(form) for name in ("ex2", "rcp") for form in (f"{name}.approx.ftz.f32", f"{name}.approx.f32")
    }
    for form, each in times.items():
        print(f"{form:<20}{each:.2f} ns")
    if card:
        theirs = subprocess.check_output(
            [sys.executable, __file__, "-"], env=os.environ | {"PTXLAB_APPROX_TABLES": card}
        )
        shares = (np.frombuffer(theirs, np.float32).reshape(-1, COUNT) == results()).mean(1)
        print(", ".join(f"{name} {share:.0%}" for name, share in zip(RANGES, shares, strict=True)))
    return max(times.values()) > MOST_NANOSECONDS


if __name__ == "__main__":
    sys.exit(not sys.stdout.buffer.write(results().tobytes()) if sys.argv[1:] == ["-"] else main(*sys.argv[1:]))
