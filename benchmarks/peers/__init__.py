"""Times ptxlab beside other ways to run GPU kernels on a CPU. docs/performance.md gives the method."""
