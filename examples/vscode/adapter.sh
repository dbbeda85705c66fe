exec ptxlab dap
