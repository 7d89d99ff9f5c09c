"""Modules that are compiled ahead of time."""
