"""Layout trees, fields and ndarrays, and how Python reads and writes them."""
