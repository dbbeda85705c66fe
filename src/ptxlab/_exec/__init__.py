"""`ptxlab exec`: runs a program with the drop-in libraries as its GPU, and sums up what happened."""
