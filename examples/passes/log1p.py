"""One result: `log(1 + x)` loses the digits of a small `x`, and `log1p` keeps them.

treadle run MODEL --pass-dir examples/passes/log1p.py
"""

import numpy as np


def pattern(x):
    return np.log(1 + x)


def replacement(x):
    return np.log1p(x)
