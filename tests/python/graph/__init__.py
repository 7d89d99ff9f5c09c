"""Compute graphs."""
