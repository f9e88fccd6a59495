"""Reads MLIR: StableHLO, CHLO, linalg on tensors, and the dialects that go with them."""

from eqsat.frontends.mlir.module import Module, read_module

__all__ = ["Module", "read_module"]
