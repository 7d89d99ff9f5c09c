"""The walker of syntax trees. `kernel.py` is the way in."""
