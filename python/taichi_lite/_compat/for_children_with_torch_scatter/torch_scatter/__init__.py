"""What `import torch_scatter` finds in a child of a process that installed our stand-in.

Any version of Python may run this file, so its syntax stays plain.
"""

import importlib
import os
import sys

_ENTRY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_INTERPRETER = str(sys.hexversion) + " " + os.path.realpath(sys.prefix)

del sys.modules["torch_scatter"]
# A fork server that started before the call has this folder on its path, but not the variable.
if os.environ.get("TAICHI_LITE_INTERPRETER", _INTERPRETER) == _INTERPRETER:
    # The parent may have found taichi_lite on a path that it added itself.
    _home = os.path.normpath(os.path.join(_ENTRY, "..", "..", ".."))
    if _home not in sys.path:
        sys.path.append(_home)
    importlib.import_module("taichi_lite._compat.torch_scatter_alias").install()
else:
    # Another version or environment gets its own torch_scatter, or the error that it has none.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _ENTRY]
importlib.import_module("torch_scatter")
