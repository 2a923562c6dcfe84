"""The package's own code, displayed in a notebook."""

import inspect
from typing import Any

from IPython.display import Markdown


def show_source(*definitions: Any) -> Markdown:
    """The source of these functions or classes, highlighted, under the name of their module."""
    modules = dict.fromkeys(definition.__module__ for definition in definitions)
    code = "\n\n".join(inspect.getsource(definition) for definition in definitions)
    return Markdown(f"```python\n# from {' and '.join(modules)}\n{code}```")
