"""The stand-in for torch_scatter."""
