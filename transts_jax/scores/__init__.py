"""Scores: held-out logits with their labels, where training ends and calibration begins."""

from transts_jax.scores.file import Scores, load_scores

__all__ = ["Scores", "load_scores"]
