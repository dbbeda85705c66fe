"""Every form, directive and special register, with what real assemblers make of it."""
