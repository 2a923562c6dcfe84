"""Recipes, the one training loop, and run folders."""
