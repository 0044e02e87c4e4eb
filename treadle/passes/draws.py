"""Inputs that expose what normal values hide: wide magnitudes, special values and ties."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treadle.dialects.types import FLOAT64, Array, get_dtype_kind, get_float_info
from treadle.runtime.artifact import Port

_MIN_ELEMENT_COUNT = 64
_MAX_REPEAT_COUNT = 8


class Draw(NamedTuple):
    description: str
    inputs: list[Array]


@dataclass(frozen=True)
class _Sampler:
    """Draws the values of one input. They are converted to its dtype afterwards."""

    base: Array
    """Its ordinary values."""
    rank: int
    """How many inputs of its kind, float or integer, precede it."""
    thresholds: Sequence[float]
    random: np.random.Generator
    shared_random: np.random.Generator
    """In the same state for every input of a draw."""

    def scale(self, exponent: float | Array) -> Array:
        return np.asarray(self.base.astype(FLOAT64) * 2.0**exponent)

    def scale_first_past_square_root(self) -> Array:
        """Its squares overflow."""
        return self.scale(0 if self.rank else get_float_info(self.base.dtype).maxexp * 0.55)

    def draw_magnitudes(self) -> Array:
        """A product of three does not overflow."""
        limit = get_float_info(self.base.dtype).maxexp / 4
        exponents = self.random.uniform(-1, 1, (2, *self.base.shape)).prod(0) * limit
        return np.asarray(self.random.choice([-1, 1], self.base.shape) * 2.0**exponents)

    def add_offset(self) -> Array:
        """A variance computed from the mean of squares loses all of its digits."""
        return np.asarray(self.scale(0) + 2.0 ** (get_float_info(self.base.dtype).nmant * 0.6))

    def insert_specials(self, density: float) -> Array:
        specials = get_special_values(self.base.dtype)
        chosen = self.random.permutation(np.resize(specials, max(self.base.size, len(specials))))
        is_special = self.random.random(self.base.shape) < density
        return np.where(is_special, chosen[: self.base.size].reshape(self.base.shape), self.base)

    def insert_few_nans(self) -> Array:
        """Most rows, and so most sums, stay finite."""
        result, values = self.base.copy(), np.array([np.nan, np.inf, -np.inf])
        if result.size:
            count = min(math.ceil(result.size / max(result.shape[-1:], default=1) / 4), 3)
            result.flat[self.random.integers(0, result.size, count)] = values[:count]
        return result

    def draw_ties(self) -> Array:
        return self.random.choice(np.array([-2, -1, 0, 1, 2, *self.thresholds]), self.base.shape)

    def draw_equal(self, *, alternate_sign: bool = False) -> Array:
        values = self.shared_random.standard_normal(self.base.shape) * 4
        return np.asarray(-values if alternate_sign and self.rank % 2 else values)

    def draw_constant_rows(self) -> Array:
        """Every other row is zero."""
        rows = np.asarray(self.random.integers(1, 9, (*self.base.shape[:-1], 1)[: self.base.ndim]))
        rows.flat[::2] = 0
        return np.broadcast_to(rows, self.base.shape)

    def draw_integers(self) -> Array:
        limits, dtype = np.iinfo(self.base.dtype), self.base.dtype
        return self.random.integers(limits.min, limits.max, self.base.shape, dtype, endpoint=True)


class _Kind(NamedTuple):
    description: str
    draw_floats: Callable[[_Sampler], Array]
    draw_integers: Callable[[_Sampler], Array] | None = None
    """None keeps the ordinary values."""
    is_repeated: bool = False
    """Whether inputs with few elements need several such draws."""


def _draw_specials(sampler: _Sampler) -> Array:
    return sampler.insert_specials(0.7)


_KINDS = (
    _Kind("scaled by 2^5", lambda sampler: sampler.scale(5)),
    _Kind("scaled by 2^8", lambda sampler: sampler.scale(8)),
    _Kind("scaled by 2^12", lambda sampler: sampler.scale(12)),
    _Kind("scaled by 2^-20", lambda sampler: sampler.scale(-20)),
    _Kind("so large that squares overflow", _Sampler.scale_first_past_square_root),
    _Kind("of many magnitudes", _Sampler.draw_magnitudes, _Sampler.draw_integers, True),
    _Kind("far from zero and close together", _Sampler.add_offset),
    _Kind("special values", _draw_specials, _draw_specials, True),
    _Kind("finite but for a few elements", _Sampler.insert_few_nans),
    _Kind("small integers and thresholds", _Sampler.draw_ties, _Sampler.draw_ties, True),
    _Kind("equal to each other", _Sampler.draw_equal, _Sampler.draw_equal),
    _Kind("opposites", lambda sampler: sampler.draw_equal(alternate_sign=True)),
    _Kind("constant along rows", _Sampler.draw_constant_rows, _Sampler.draw_constant_rows),
)


def get_special_values(dtype: np.dtype) -> Array:
    if get_dtype_kind(dtype) != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, high, 0, 1, -1 if low else high - 1], dtype)
    subnormal = float(get_float_info(dtype).smallest_normal) / 4
    return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, subnormal, -subnormal]).astype(dtype)


def generate_draws(
    ports: Sequence[Port], base: Sequence[Array], thresholds: Sequence[float] = (), seed: int = 0
) -> Iterator[Draw]:
    """Variations of `base`, with its shapes and within the ports' limits.

    `thresholds` are the constants with which the program compares values.
    """
    element_count = max((x.size for x in base), default=0)
    repeat_count = min(math.ceil(_MIN_ELEMENT_COUNT / max(element_count, 1)), _MAX_REPEAT_COUNT)
    kinds = [kind for kind in _KINDS for _ in range(repeat_count if kind.is_repeated else 1)]
    is_float = [get_dtype_kind(x.dtype) == "f" for x in base]
    for number, kind in enumerate(kinds):
        inputs = []
        for index, (port, x) in enumerate(zip(ports, base, strict=True)):
            generators = map(np.random.default_rng, ([seed, number, index + 1], [seed, number]))
            rank = is_float[:index].count(is_float[index])
            inputs.append(_draw_input(kind, port, _Sampler(x, rank, thresholds, *generators)))
        if any(x is not ordinary for x, ordinary in zip(inputs, base, strict=True)):
            yield Draw(kind.description, inputs)


def _draw_input(kind: _Kind, port: Port, sampler: _Sampler) -> Array:
    dtype = sampler.base.dtype
    with np.errstate(all="ignore"):
        if get_dtype_kind(dtype) == "f":
            return np.array(kind.draw_floats(sampler), dtype, order="C")
        if not kind.draw_integers or (dtype.kind != "b" and "mask" in port.name):
            return sampler.base
        if dtype.kind == "b":
            return np.asarray(sampler.random.random(sampler.base.shape) < 0.5)
        values = np.asarray(kind.draw_integers(sampler))
        values = values.astype(np.int64) if values.dtype != dtype else values
        return np.array(np.clip(values.astype(dtype), *port.limits or (None, None)), order="C")
