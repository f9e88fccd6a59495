"""The NumPy API over the IR."""
