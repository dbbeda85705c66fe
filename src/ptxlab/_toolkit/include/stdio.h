// NVRTC has what a kernel can use of this built in.
