"""Watches kernels as they run: the race, init and sync checks, shuffled schedules, traces and profiles."""
