"""cuBLAS and NVIDIA's other libraries, on the host's arithmetic. Each call is an operation on the timeline."""
