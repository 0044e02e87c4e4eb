"""Several results: attention's three projections of one input become one wider product.

treadle bench MODEL --pass-dir examples/passes/merge_projections.py
"""

import numpy as np


def pattern(x, wq, wk, wv):
    return x @ wq, x @ wk, x @ wv


def condition(x, wq, wk, wv):
    """Only matrices that are known when compiling can be joined at no cost."""
    return all(w.ndim == 2 and w.value is not None for w in (wq, wk, wv))


def replacement(x, wq, wk, wv):
    merged = x @ np.concatenate([wq, wk, wv], axis=1)
    first, second = wq.shape[1], wq.shape[1] + wk.shape[1]
    return merged[..., :first], merged[..., first:second], merged[..., second:]
