"""One program on many processes, over MPI. Started without `mpiexec`, it is the only rank."""

from taichi_lite.distributed._decomposition import Decomposition
from taichi_lite.distributed._reduction import all_reduce
from taichi_lite.distributed._sharing import init
from taichi_lite.distributed._world import rank, size

__all__ = ["Decomposition", "all_reduce", "init", "rank", "size"]
