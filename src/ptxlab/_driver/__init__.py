"""Stands in for NVIDIA's driver and runtime, and for gpuocelot. docs/internals/architecture.md has the design."""
