"""Post-training int8 quantization, with kernels for x86 CPUs."""
