"""cuFFT. Importing its files registers their functions."""

from ptxlab._libraries import versions  # noqa: F401
from ptxlab._libraries.fourier import plans, slabs  # noqa: F401
