"""Stands in for IPython under a Jupyter kernel."""

import sys
import types


def pretend_notebook(monkeypatch):
    """Gives the shell, and lists of the pictures that are displayed and that replace those."""
    shown, updates = [], []

    def display(picture, display_id):
        shown.append(picture)
        return types.SimpleNamespace(update=updates.append)

    shell = types.SimpleNamespace(kernel=object(), execution_count=1)
    module = types.SimpleNamespace(display=display, Image=lambda data, format: data)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", module)
    return shell, shown, updates
