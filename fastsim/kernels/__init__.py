"""What all kernels share: JIT options, SIMD lanes, elementary functions and noise."""
