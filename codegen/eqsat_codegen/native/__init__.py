"""Native code, through LLVM."""
