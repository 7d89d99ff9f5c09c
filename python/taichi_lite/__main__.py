"""`python -m taichi_lite`."""

from taichi_lite._command_line import main

if __name__ == "__main__":
    main(program="python -m taichi_lite")
