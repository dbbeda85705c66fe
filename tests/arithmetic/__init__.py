"""Every arithmetic instruction against an oracle that shares no code with ptxlab: see docs/evidence/numerics.md."""
