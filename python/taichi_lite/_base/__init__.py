"""The lowest layer: errors, scalar types, the current scope, and the C++ extension `_core`."""
