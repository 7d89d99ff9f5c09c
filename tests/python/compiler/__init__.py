"""Optimisations and code generation change no result, and `ti.inspect` shows what they did."""
