"""cuSPARSE."""

from ptxlab._libraries import versions  # noqa: F401 - importing them registers them
from ptxlab._libraries.sparse import conversions, products, solving  # noqa: F401
