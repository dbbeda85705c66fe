"""cuBLAS. A routine is one function for all its types and forms, which differ only in their signatures."""

from ptxlab._libraries import versions  # noqa: F401 - importing them registers them
from ptxlab._libraries.blas import factors, handles, products, structured, vectors  # noqa: F401
