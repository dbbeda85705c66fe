"""Stands in for NVIDIA's driver and runtime, and for gpuocelot. docs/architecture.md has the design."""
