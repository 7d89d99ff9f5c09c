"""What only the CUDA backend does."""
