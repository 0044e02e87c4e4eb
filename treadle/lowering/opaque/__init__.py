"""Kernels for the graph ops that no stage can express: scans, sorts and scatters."""

from treadle.lowering.opaque.kernels import BuildOpaqueKernelsPass

__all__ = ["BuildOpaqueKernelsPass"]
