"""Rules that are written in NumPy syntax: declaring, matching and verifying them."""
