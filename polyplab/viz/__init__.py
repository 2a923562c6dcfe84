"""Figures. Each function returns a matplotlib Figure, which a notebook shows and `save` writes."""
