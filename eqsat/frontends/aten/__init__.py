"""PyTorch's ATen graphs, as AOTAutograd hands them over. Importing a module of this package imports PyTorch."""
