"""Prints what the default stream makes of a side stream's work, with no wait between them."""

import torch

side = torch.cuda.Stream()
for _ in range(20):
    x = torch.ones(1, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        x += 1
    x *= 10
    torch.cuda.synchronize()
    print(int(x))
