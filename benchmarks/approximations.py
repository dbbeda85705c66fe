"""The speed of the approximate functions."""

import sys
import time

import numpy as np

import ptxlab

COUNT, REPEATS, MOST_NANOSECONDS = 1 << 20, 16, 2.5


def kernel(body):
    return ptxlab.load(
        f""".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 p) {{
        .reg .b32 x, i, t; .reg .b64 a; ld.param.u64 a, [p]; mov.u32 i, %ctaid.x; mov.u32 t, %tid.x;
        mad.lo.u32 i, i, 256, t; mad.wide.u32 a, i, 4, a; ld.global.b32 x, [a]; {body} st.global.b32 [a], x; }}""",
        threads=1,
    ).get_function("k")


def nanoseconds(form):
    """CPU time for each element, best of five. The negation keeps a chain of powers finite."""
    chain, times = kernel(f"{form} x, x; neg.f32 x, x;" * REPEATS), []
    data = np.random.default_rng(0).uniform(1, 2, COUNT).astype(np.float32)
    for _ in range(5):
        started = time.process_time()
        chain(COUNT // 256, 256, (data,))
        times.append(time.process_time() - started)
    return min(times) / COUNT / REPEATS * 1e9


def main():
    times = {
        form: nanoseconds(form) for name in ("ex2", "rcp") for form in (f"{name}.approx.ftz.f32", f"{name}.approx.f32")
    }
    for form, each in times.items():
        print(f"{form:<20}{each:.2f} ns")
    return max(times.values()) > MOST_NANOSECONDS


if __name__ == "__main__":
    sys.exit(main())
