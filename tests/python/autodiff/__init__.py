"""Derivatives in reverse mode and in forward mode."""
