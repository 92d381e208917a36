"""The torch engine: fused Triton kernels, and plain torch where those cannot run."""
