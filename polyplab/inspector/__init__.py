"""Stepping through frames and what methods make of them. docs/inspect.md describes it.

`opening` builds a `Session` of `Frames` and `Method`s, `loading` reads and paints one frame, and
`widget` holds the controls.
"""

from polyplab.inspector.opening import inspect
from polyplab.inspector.widget import Inspector

__all__ = ["Inspector", "inspect"]
