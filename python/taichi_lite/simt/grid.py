"""What concerns all the blocks of a parallel loop."""

from taichi_lite._base.scope import require_trace

__all__ = ["memfence"]


def memfence() -> None:
    """Makes this thread's earlier writes visible to every block before its later ones."""
    require_trace("ti.simt.grid.memfence").session.fence_grid()
