"""Scores of one prediction map against one mask, on arrays. `docs/scores.md` defines them."""

from polyplab.metrics.image import benchmark_scores, dice_scores, score_image, score_with_curves

__all__ = ["benchmark_scores", "dice_scores", "score_image", "score_with_curves"]
