"""Times ptxlab beside other ways to run GPU kernels on a CPU. docs/evidence/performance.md gives the method."""
