"""Says whether ptxas would take a module, and under which headers. It needs no toolkit."""
