"""Cooperation between the threads of a block or a warp."""
