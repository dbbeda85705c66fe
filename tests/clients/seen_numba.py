import math
import sys

import numpy as np
from numba import cuda


@cuda.jit(debug=__name__ == "__main__", opt=__name__ != "__main__")
def softmax(x, out, width, shifts):
    at = cuda.grid(1)
    top = x[cuda.blockIdx.x * width + width - 1] * shifts
    total = 0.0
    for other in range(width):
        total += math.exp(x[cuda.blockIdx.x * width + other] - top)
    mine = x[at]  # before
    power = math.exp(mine - top)  # stop
    result = power / total  # birth
    if width > 128:
        x[0] = 0  # missed
    out[at] = result


def test_it(shifts=True):
    out = cuda.device_array(200)
    softmax[2, 100](cuda.to_device(np.arange(200.0) * 10), out, 100, shifts)
    assert not shifts or np.isclose(out.copy_to_host().sum(), 2)


if __name__ == "__main__":
    test_it(not sys.argv[1:])
