"""The back ends: native code, NumPy source, StableHLO and linalg."""
