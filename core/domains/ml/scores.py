"""What a predictor's `post_transform` does to its rows of scores."""

from collections.abc import Callable

import numpy as np

from ...runtime.values import Array
from .common import chosen


def logistic(scores: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-scores)))


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _softmax_zero(scores: Array) -> Array:
    """A score of about 0 takes no share."""
    largest = scores.max(-1, keepdims=True)
    counts = np.abs(scores) > 1e-7
    powers = np.where(counts, np.exp(scores - largest), scores * np.exp(-largest))
    return np.asarray(powers / np.where(counts, powers, 0).sum(-1, keepdims=True))


def _probit(scores: Array) -> Array:
    """With Winitzki's formula for the inverse of erf, as onnxruntime and onnx.reference have it."""
    x = 2 * scores - 1
    log = np.log((1 - x) * (1 + x))
    middle = 2 / (np.pi * 0.147) + log / 2
    return np.asarray(np.sign(x) * np.sqrt(2 * (np.sqrt(middle**2 - log / 0.147) - middle)))


# In the order in which TreeEnsemble numbers them.
TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": lambda scores: scores,
    "SOFTMAX": _softmax,
    "LOGISTIC": logistic,
    "SOFTMAX_ZERO": _softmax_zero,
    "PROBIT": _probit,
}


def transformed(scores: Array, post_transform: str) -> Array:
    """To a single column, onnxruntime applies no transform but PROBIT."""
    transform = chosen("post_transform", post_transform, TRANSFORMS)
    return transform(scores) if scores.shape[1] > 1 or post_transform == "PROBIT" else scores


def both_classes(score: Array, post_transform: str, is_probability: bool) -> Array:
    """Two columns, from the one in which a binary classifier scores its second class."""
    chosen("post_transform", post_transform, TRANSFORMS)
    if post_transform == "PROBIT":  # onnxruntime leaves half of the result unwritten
        raise NotImplementedError("post_transform = 'PROBIT' on one score is not implemented")
    if post_transform == "LOGISTIC":
        return logistic(np.hstack([-score, score]))
    return np.hstack([1 - score if is_probability else -score, score])
