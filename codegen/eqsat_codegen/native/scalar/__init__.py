"""LLVM IR for each scalar op at each dtype, on explicit vectors.

No op traps or is poison on any input, and a lane's result depends on neither the lane count nor the other lanes.
"""

from eqsat_codegen.native.scalar.dispatch import apply, multiply_add
from eqsat_codegen.native.scalar.values import Value, constant, from_storage, register_type, storage_type, to_storage

__all__ = ["Value", "apply", "constant", "from_storage", "multiply_add", "register_type", "storage_type", "to_storage"]
