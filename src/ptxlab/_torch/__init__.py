"""PyTorch's CUDA build on the emulated device.

Its own kernels carry no PTX. So its operators run as their CPU kernels over the device's memory, each as an operation
on the timeline, and only the user's kernels are emulated.
"""
