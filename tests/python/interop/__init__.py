"""Arrays that belong to NumPy, PyTorch and other libraries."""
