"""Moves whose results must have NumPy's bits, and would differ if a product were not rounded."""

import numpy as np

from random_programs.draft import is_float
from treadle.dialects.types import FLOAT16_DTYPES, FLOAT32, FLOAT64, spec_of


def _choose_operand(b, x):
    """Return `x` if its bits are specified, and otherwise a new input of its shape."""
    if is_float(x) and x not in b.fuzzy and b.chance(0.6):
        return x
    dtype = b.pick((FLOAT32, FLOAT32, FLOAT32, FLOAT64, FLOAT64, *FLOAT16_DTYPES))
    return b.argument(dtype, spec_of(x).shape, b.numbers.standard_normal)


def _create_input_like(b, x, transform):
    """Return an input that holds `transform` of the values of `x`, opaque to the compiler."""
    arrays = iter(b.arrays(x))

    def sample(shape):
        if (array := next(arrays)).shape != shape:
            return b.numbers.standard_normal(shape)
        with np.errstate(all="ignore"):
            return transform(array)

    return b.argument(*spec_of(x), sample)


def chain_arithmetic(b, x):
    x = _choose_operand(b, x)
    for name in b.random.choices(("add", "sub", "mul", "mul", "div", "sqrt"), k=b.pick((2, 3, 5))):
        if name == "sqrt":
            x = b.apply(name, b.apply("abs", x) if b.chance(0.7) else x)
        else:
            other = (
                b.pick((0.1, 3, 0.0, -0.0, -1))
                if b.chance(0.3)
                else b.choose_operand(x, computed=False)
            )
            x = b.apply(name, *b.random.sample([x, other], 2))
    return x


def cancel_product(b, x):
    """`x * y - c`, where `c` is the rounded product. Fused, it would be the rounding error."""
    x = _choose_operand(b, x)
    product = b.apply("mul", x, b.pick((x, 0.1, b.choose_operand(x, computed=False))))
    name = b.pick(("add", "sub"))
    other = _create_input_like(b, product, np.negative if name == "add" else np.copy)
    difference = b.apply(name, *b.random.sample([product, other], 2))
    return b.apply("sqrt", difference) if b.chance(0.3) else difference


def wrap_around(b, x):
    """`x - period * floor(x / period)`"""
    x, period = _choose_operand(b, x), b.pick((0.1, 0.7, 3))
    return b.apply("sub", x, b.apply("mul", b.apply("floor", b.apply("div", x, period)), period))


def sum_two_products(b, x):
    """A sum in which two products cancel and the others are zero, so that no order matters."""
    dtype = b.pick((FLOAT32, FLOAT32, FLOAT64))
    x = b.argument(dtype, spec_of(x).shape, b.numbers.standard_normal)
    axis = b.axis(x)

    def create_factors(array):
        factors = np.zeros_like(array)
        if (length := array.shape[axis]) > 1:
            # Only terms that share a lane and an accumulator can be fused with each other.
            gap = b.pick(n for n in (1, 1, 4, 8, 16, 32, 64) if n < length)
            first = b.random.randrange(length - gap)
            lines, source = np.moveaxis(factors, axis, 0), np.moveaxis(array, axis, 0)
            lines[first], lines[first + gap] = source[first + gap], -source[first]
        return factors

    factors = _create_input_like(b, x, create_factors)
    total = b.reduce("add", b.apply("mul", x, factors), [axis])
    if all((np.count_nonzero(array, axis) <= 2).all() for array in b.arrays(factors)):
        b.fuzzy.discard(total)
    return total


MOVES = {chain_arithmetic: 6, cancel_product: 5, wrap_around: 1, sum_two_products: 4}
