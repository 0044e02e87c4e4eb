"""Every family of ops alone, on a small and a large input, in float32, float64 and int32."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from case import CodeCase, formula

SIZES = {"small": (118, 94), "large": (1742, 1306)}
FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "int32")
CASES: list[CodeCase] = []


@dataclass
class Draw:
    """Makes the inputs of one case."""

    rows: int
    columns: int
    dtype: str

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def values(self, *shape: int) -> np.ndarray:
        """All different, so that every engine's sort gives the same indices."""
        shape = shape or (self.rows, self.columns)
        ranks = self.rng.permutation(np.prod(shape)).reshape(shape) - np.prod(shape) // 2
        return (ranks / (ranks.size / 4) if self.dtype in FLOATS else ranks).astype(self.dtype)

    def digits(self, *shape: int) -> np.ndarray:
        """Small enough that no sum of them overflows."""
        return self.rng.integers(-9, 10, shape or (self.rows, self.columns)).astype(self.dtype)

    def indices(self, limit: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, limit, shape)

    def images(self) -> np.ndarray:
        return self.values(1, 12, self.rows // 6 * 2, self.columns // 8 * 2)


def _drawn(inputs: Callable[[Draw], list[np.ndarray]], *settings: Any) -> list[np.ndarray]:
    return inputs(Draw(*settings))


def family(
    native: Callable[..., Any] | None = None,
    inputs: Callable[[Draw], list[np.ndarray]] = lambda d: [d.values()],
    dtypes: tuple[str, ...] = NUMBERS,
) -> Callable[[Callable[..., Any]], None]:
    def define(f: Callable[..., Any]) -> None:
        for size, shape in SIZES.items():
            for dtype in dtypes:
                draw = partial(_drawn, inputs, *shape, dtype)
                case = formula("families", native=native, inputs=draw)(f)
                CASES.append(replace(case, name=f"{f.__name__}_{size}_{dtype}"))

    return define


def _digits(d):
    return [d.digits()]


def _added_at(xp, target, where, values):
    if xp is not np:
        return target.at[where].add(values)
    target = target.copy()
    np.add.at(target, where, values)
    return target


@family(inputs=lambda d: [d.values(), d.values(d.columns)])
def elementwise(xp, x, y):
    return xp.where(x > y, x - y, x + y)


@family(dtypes=FLOATS)
def exponential(xp, x):
    return xp.exp(x)


@family(inputs=lambda d: [d.values(), d.indices(50, d.columns).astype(d.dtype) + 1])
def remainder(xp, x, y):
    return x % y


@family(lambda f, x: x.half() if x.is_floating_point() else x.float())
def cast_to_float(xp, x):
    return x.astype("float16" if x.dtype.kind == "f" else "float32")


@family(lambda f, x: x.char(), _digits)
def cast_to_byte(xp, x):
    return x.astype("int8")


@family(lambda f, x: x.sum(0), _digits)
def sum_columns(xp, x):
    return x.sum(axis=0)


@family(lambda f, x: x.amax(1))
def max_rows(xp, x):
    return x.max(axis=1)


@family(lambda f, x: x.argmax(1))
def argmax_rows(xp, x):
    return x.argmax(axis=1)


@family(lambda f, x: x.T.contiguous())
def transpose(xp, x):
    return x.T.copy()


@family(inputs=lambda d: [d.values(), d.values(d.rows, 37)])
def concatenate(xp, x, y):
    return xp.concatenate([x, y], axis=1)


@family(lambda f, x: f.pad(x[None], (3, 3, 3, 3), "reflect")[0])
def pad(xp, x):
    return xp.pad(x, 3, "reflect")


@family(inputs=lambda d: [d.values(), d.indices(d.rows, d.rows)])
def gather_rows(xp, x, rows):
    return x[rows]


@family(
    lambda f, x, at: x.gather(1, at),
    lambda d: [d.values(), d.indices(d.columns, d.rows, d.columns)],
)
def gather_elements(xp, x, at):
    return xp.take_along_axis(x, at, axis=1)


@family(
    lambda f, x, rows, y: x.index_add(0, rows, y),
    lambda d: [d.digits(), d.indices(d.rows, d.rows), d.digits()],
)
def scatter_rows(xp, x, rows, y):
    return _added_at(xp, x, rows, y)


@family(
    lambda f, x, at, y: x.scatter_add(0, at, y),
    lambda d: [d.digits(d.rows), d.indices(d.rows, n := d.rows * d.columns), d.digits(n)],
)
def scatter_elements(xp, x, at, y):
    return _added_at(xp, x, at, y)


@family(lambda f, x: x.sort(1).values)
def sort_rows(xp, x):
    return xp.sort(x, axis=1)


@family(lambda f, x: x.sort().values, lambda d: [d.values(d.rows * d.columns)])
def sort_all(xp, x):
    return xp.sort(x)


@family(lambda f, x: x.argsort(1))
def argsort_rows(xp, x):
    return xp.argsort(x, axis=1)


@family(lambda f, x: x.topk(5).values)
def top_five(xp, x):
    return xp.sort(x, axis=1)[:, :-6:-1]


@family(lambda f, x: x.cumsum(1), _digits)
def scan_rows(xp, x):
    return xp.cumsum(x, axis=1)


@family(lambda f, x: x.cumsum(0), _digits)
def scan_columns(xp, x):
    return xp.cumsum(x, axis=0)


@family(lambda f, x: x.cumsum(0), lambda d: [d.digits(d.rows * d.columns)])
def scan_all(xp, x):
    return xp.cumsum(x)


@family(lambda f, x: f.interpolate(x, scale_factor=2), lambda d: [d.images()], FLOATS)
def resize_nearest(xp, x):
    return x.repeat(2, axis=2).repeat(2, axis=3)


@family(
    lambda f, x: f.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
    lambda d: [d.images()],
    FLOATS,
)
def resize_linear(xp, x):
    for axis in (2, 3):
        size = x.shape[axis]
        at = np.linspace(0, size - 1, size * 3 // 2)
        low = np.minimum(at.astype(int), size - 2)
        share = (at - low).astype(x.dtype).reshape(-1, *[1] * (3 - axis))
        x = xp.take(x, low, axis) * (1 - share) + xp.take(x, low + 1, axis) * share
    return x


def _windows(x):
    """The nine taps of windows of three by three, two apart."""
    height, width = (n - 2 for n in x.shape[2:])
    return [x[..., i : i + height : 2, j : j + width : 2] for i in range(3) for j in range(3)]


@family(lambda f, x: f.max_pool2d(x, 3, 2), lambda d: [d.images()])
def max_pool(xp, x):
    most, *others = _windows(x)
    for tap in others:
        most = xp.maximum(most, tap)
    return most


@family(lambda f, x: f.avg_pool2d(x, 3, 2), lambda d: [d.images()], FLOATS)
def average_pool(xp, x):
    return sum(_windows(x)) / 9


@family(inputs=lambda d: [d.digits(), d.digits(d.columns, 45)])
def product(xp, x, y):
    return x @ y


@family(inputs=lambda d: [d.digits(47, d.rows * d.columns // 47)])
def recurrence(xp, x):
    state = x[0]
    for step in range(1, len(x)):
        state = xp.maximum(x[step] - state, x[step - 1])
    return state
