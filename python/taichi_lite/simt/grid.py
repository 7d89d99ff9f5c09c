"""What concerns all the blocks of a parallel loop."""

from taichi_lite.simt._threads import require_threads

__all__ = ["memfence"]


def memfence() -> None:
    """Makes this thread's earlier writes visible to every block before its later ones."""
    require_threads("ti.simt.grid.memfence").session.fence_grid()
