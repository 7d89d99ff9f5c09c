"""Run-time values, and the functions that a kernel calls. They build IR through the frontend."""
