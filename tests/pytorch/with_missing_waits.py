"""A loader's loop on a side stream. The argument names a line to leave out."""

import sys

import torch

omitted = sys.argv[1]
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
weights, total = torch.ones(64, 64, device="cuda"), torch.zeros(64, device="cuda")
result = torch.empty(64).pin_memory()
for step in range(3):
    weights *= 0.5
    if omitted != "side_waits":
        side.wait_stream(main)
    with torch.cuda.stream(side):
        batch = torch.full((64, 64), step + 1.0).pin_memory().to("cuda", non_blocking=True) @ weights
    if omitted != "main_waits":
        main.wait_stream(side)
    total += batch.sum(0)
    if omitted != "record_stream":
        batch.record_stream(main)
    del batch
    with torch.cuda.stream(side):
        torch.zeros(64, 64, device="cuda")
result.copy_(total, non_blocking=True)
if omitted != "host_waits":
    main.synchronize()
assert result[0] == 64 * 64 * (1 / 2 + 2 / 4 + 3 / 8)
