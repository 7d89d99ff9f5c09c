"""Vectors, matrices and structs as Python values, their types, and annotations."""
