"""Tier 2: a hot kernel, fused from the same definitions into one function for one shape of block.

That function runs a warp exactly as the scheduler would: the same lanes together, in the same order, for the same
turns. It is made of segments, within which values stay in the host's registers. Between segments all is in memory,
so at the start of each the warp can pause, or *cool*: go back to tier 1, which deals with whatever is unusual.
"""
