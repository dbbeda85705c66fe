"""The one judge of PTX. `check`, `load` and the driver all ask `module.JudgedModule`, and it needs no toolkit.

One pass over a function both judges it and binds it for the engine. What ptxas would refuse is of two kinds. A *flaw*,
such as `add.f32` on `.u32` registers, leaves the meaning plain, so it is noted and a lenient load goes on. Anything
else raises `Invalid`. What ptxas takes and ptxlab cannot run is neither: it loads, and its kernel is refused at launch.
"""
