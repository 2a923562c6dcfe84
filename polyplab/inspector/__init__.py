"""Stepping through frames and what methods make of them. docs/inspect.md describes it."""

from polyplab.inspector.opening import open_session
from polyplab.inspector.widget import Inspector, inspect

__all__ = ["Inspector", "inspect", "open_session"]
