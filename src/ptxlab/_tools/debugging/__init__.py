"""The debugger's core, which lives in the process that is debugged. `_exec/debugging` has its two faces."""
