"""The native ops as PyTorch's operators. Importing any of these modules imports PyTorch."""
