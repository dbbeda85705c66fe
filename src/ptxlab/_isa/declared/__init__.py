"""The syntax and floors of instructions that do not run yet. Importing this package registers them."""

from ptxlab._isa.declared import asynchrony, clusters, images, matrices, multi_gpu, tensor_memory

__all__ = ["asynchrony", "clusters", "images", "matrices", "multi_gpu", "tensor_memory"]
