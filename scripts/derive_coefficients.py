"""Derives the polynomials and constants of the elementary functions.

python scripts/derive_coefficients.py > treadle/lowering/math/coefficients.py
"""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf
from numpy.polynomial import chebyshev, polynomial

PRECISIONS = {32: 24, 64: 53}
POINTS = 400
WORKING_BITS = 200
TABLE_SCALE = 400


class Fit(NamedTuple):
    """A polynomial approximation of `target`. Its error times `weight` is the relative error."""

    formula: str
    target: Callable
    weight: Callable
    interval: tuple[float, float]
    terms: int


def define_odd_series(name, function, limit, terms):
    """Return the fit of P in `function(x) = x + x^3 P(x^2)`."""

    def ratio(z):
        return function(mp.sqrt(z)) / mp.sqrt(z)

    formula = f"{name}(x) = x + x^3 P(x^2)"
    return Fit(formula, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), (0, limit**2), terms)


def define_erf_exponent(x_of, limit, terms):
    """Errors near 1 count up to five times, because GELU's `1 + erf(x)` magnifies them."""

    def weight(t):
        x = x_of(t)
        return x * mp.erfc(x) / mp.erf(x) * (1 + 4 * mp.erf(x) ** 8)

    return Fit(
        "erf(x) = 1 - exp(-x - x P(t)), where t is x in float32 and x / (x + 8) in float64",
        lambda t: -mp.log(mp.erfc(x_of(t))) / x_of(t) - 1,
        weight,
        (0, limit),
        terms,
    )


def define_fits(bits):
    def select_by_width(single, double):
        return single if bits == 32 else double

    half_ln2, log_limit = 0.3466, 0.1716
    tables = {
        "EXP": Fit(
            "exp(x) = 1 + x P(x)",
            lambda x: mp.expm1(x) / x,
            lambda x: x / mp.exp(x),
            (-half_ln2, half_ln2),
            select_by_width(5, 11),
        ),
        "EXP2": Fit(
            "2^x = 1 + x P(x)",
            lambda x: (2**x - 1) / x,
            lambda x: x / 2**x,
            (-0.5, 0.5),
            select_by_width(5, 11),
        ),
        "EXPM1": Fit(
            "exp(x) = 1 + x + x^2 P(x)",
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.expm1(x),
            (-half_ln2, half_ln2),
            select_by_width(5, 11),
        ),
        "TANH": define_odd_series("tanh", mp.tanh, half_ln2 / 2, select_by_width(2, 6)),
        "ERF": define_erf_exponent(
            *select_by_width((lambda t: t, 3.92, 9), (lambda t: 8 * t / (1 - t), 0.426, 19))
        ),
        "LOG": Fit(
            "log((1 + x) / (1 - x)) = 2 x + x^3 P(x^2)",
            lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
            lambda z: z / 2,
            (0, log_limit**2),
            select_by_width(3, 7),
        ),
        "SIN": define_odd_series("sin", mp.sin, 1.58, select_by_width(4, 8)),
        "COT": Fit(
            "x cot(x) = 1 + x^2 P(x^2)",
            lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            (0, 0.79**2),
            select_by_width(4, 9),
        ),
        "ASIN": define_odd_series("asin", mp.asin, 0.5, select_by_width(5, 12)),
        "ATAN": define_odd_series("atan", mp.atan, 1, select_by_width(8, 20)),
        "CBRT": Fit("cbrt(x) = P(x)", mp.cbrt, lambda x: 1 / mp.cbrt(x), (0.35, 2.83), 6),
    }
    if bits == 64:
        tables["LOG_TAIL"] = Fit(
            "log((1 + x) / (1 - x)) = 2 x + 2 x^3 / 3 + x^5 P(x^2)",
            lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2,
            lambda z: z**2 / 2,
            (0, log_limit**2),
            7,
        )
        # float32 powers are computed in float64, but need only about 33 bits.
        tables["SHORT_LOG"] = tables["LOG"]._replace(terms=4)
        tables["SHORT_EXP2"] = tables["EXP2"]._replace(terms=7)
    return tables


def solve_minimax(basis, values):
    """Lawson's iteration: least squares, reweighted towards the points of largest error."""
    point_weights = np.ones(len(values))
    for _ in range(60):
        root = np.sqrt(point_weights)
        solution = np.linalg.lstsq(basis * root[:, None], values * root)[0]
        point_weights *= np.abs(basis @ solution - values)
        point_weights = point_weights / point_weights.max() + 1e-12
    return solution


def solve_fit(fit, bits):
    """Return the coefficients, lowest degree first, and their largest relative error.

    They are rounded one at a time, and the rest are refitted to compensate. Each fit is of the
    residual, so float64 is precise enough for it.
    """
    low, high = map(mpf, fit.interval)
    nodes = chebyshev.chebpts1(POINTS)
    points = (nodes + 1) * (high - low) / 2 + low
    targets, weights = (np.array([f(x) for x in points]) for f in (fit.target, fit.weight))
    to_node = polynomial.Polynomial([(low + high) / (low - high), 2 / (high - low)])
    coefficients = np.array([mpf(0)] * fit.terms)

    def compute_errors():
        return ((targets - polynomial.polyval(points, coefficients)) * weights).astype(float)

    for fixed in range(fit.terms):
        basis = chebyshev.chebvander(nodes, fit.terms - fixed - 1)
        basis *= (weights * points**fixed).astype(float)[:, None]
        for _ in range(1 if fixed else 3):
            series = np.array([mpf(c) for c in solve_minimax(basis, compute_errors())])
            correction = chebyshev.chebval(to_node, series).coef
            coefficients[fixed : fixed + len(correction)] += correction
        coefficients[fixed] = mpf(coefficients[fixed], prec=PRECISIONS[bits])
    return coefficients, np.abs(compute_errors()).max()


def split_into_floats(number, precision, count, rounding="n"):
    """Return `count` floats whose partial sums converge to `number`."""
    terms = []
    for _ in range(count):
        terms.append(mpf(number - sum(terms), prec=precision, rounding=rounding))
    return terms


def compute_constants(bits):
    precision = PRECISIONS[bits]
    with mp.workprec(1500):
        # Enough bits for the largest float, the worst cancellation, and a full result.
        term_count = -(-(np.finfo(f"float{bits}").maxexp + 2 * precision + 20) // 53)
        inverse_pi = split_into_floats(2**TABLE_SCALE / mp.pi, 53, term_count)
    return {
        "LN2": ("log(2), in pieces", split_into_floats(mp.log(2), precision, 2)),
        "LOG10_2": (
            "log10(2), in positive pieces",
            split_into_floats(mp.log10(2), precision, 2, "d"),
        ),
        "LOG10_E": ("log10(e), in pieces", split_into_floats(mp.log10(mp.e), precision, 2)),
        "PI": ("pi, in positive pieces", split_into_floats(+mp.pi, precision, 3, "d")),
        "INVERSE_PI": ("2^TABLE_SCALE / pi, in float64 pieces", inverse_pi),
    }


def main():
    mp.prec = WORKING_BITS
    tables = {}
    for bits in PRECISIONS:
        for name, fit in define_fits(bits).items():
            coefficients, error = solve_fit(fit, bits)
            comment = f"  # Relative error {error:.1e}"
            tables.setdefault((name, fit.formula), []).append((bits, coefficients, comment))
        for name, (formula, numbers) in compute_constants(bits).items():
            tables.setdefault((name, formula), []).append((bits, numbers, ""))

    print('"""Written by scripts/derive_coefficients.py. By float width; lowest degree first."""')
    print(f"\n# fmt: off\nTABLE_SCALE = {TABLE_SCALE}")
    for (name, formula), rows in tables.items():
        print(f"\n# {formula}\n{name} = {{")
        for bits, numbers, comment in rows:
            text = " ".join(f"{float(number)!r}," for number in numbers)
            lines = textwrap.wrap(text, 92, break_on_hyphens=False)
            print(
                f"    {bits}: ({comment}",
                *(f"        {line}" for line in lines),
                "    ),",
                sep="\n",
            )
        print("}")


if __name__ == "__main__":
    main()
