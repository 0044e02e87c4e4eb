"""Random formulas: each matches itself with its operands swapped, and no match changes a result."""

from random import Random

import numpy as np
import pytest
from pass_files import format_pass_lambdas, rewrite, trace_with_shapes, write_pass

# Each row holds similar expressions that the matcher must distinguish.
UNARY = [
    ["np.sin({})", "np.cos({})"],
    ["({} * 2)", "({} * 3)", "({} / 2)"],
    ["{}.sum(-1, keepdims=True)", "{}.sum(0, keepdims=True)", "{}.max(-1, keepdims=True)"],
    ["{}.T", "{}[::-1]", "{}[:, ::-1]", "{}.reshape(-1, 1).reshape(-1, 1)"],
    ["{}.mean(0)[:, None]", "{}.mean(0)[None, :]", "{}.mean(1)[:, None]"],
    ["np.broadcast_to({}, (4, 4))", "np.cumsum({}, 0)", "np.cumsum({}, 1)"],
]
COMMUTATIVE = ["({} + {})", "({} * {})", "np.maximum({}, {})"]
BINARY = [COMMUTATIVE, ["({} - {})", "({} @ {})"]]


def make_formulas(random, depth):
    """Return a formula, a copy with some operands commuted, and a perturbed copy."""
    if not depth:
        name = random.choice("xy")
        return name, name, name if random.random() < 0.9 else random.choice("xy")
    row = random.choice(UNARY if random.random() < 0.5 else BINARY)
    form = random.choice(row)
    operands = [make_formulas(random, random.randrange(depth)) for _ in range(form.count("{}"))]
    original, swapped, perturbed = zip(*operands, strict=True)
    step = random.choice([1, -1]) if form in COMMUTATIVE else 1
    other = form if random.random() < 0.7 else random.choice(row)
    return form.format(*original), form.format(*swapped[::step]), other.format(*perturbed)


def check_random_formula(directory, seed):
    random = Random(seed)
    for _ in range(100):
        pattern, *programs = (f"np.tanh({text} - (x - y))" for text in make_formulas(random, 4))
        shapes = [random.choice([(4, 4), (4, 4), (4, 1), (1, 4)]) for _ in "xy"]
        try:
            same, perturbed = (
                trace_with_shapes(eval(f"lambda x, y: {p}", {"np": np}), *shapes) for p in programs
            )
        except ValueError:  # The shapes are incompatible.
            continue
        examples = f"\nexample_inputs = lambda: [np.zeros(s, 'f4') for s in {shapes}]"
        path = write_pass(directory, format_pass_lambdas("x, y", pattern) + examples)
        assert rewrite(same, path).matches == 1, (pattern, programs[0], shapes)
        rewrite(perturbed, path)
        return
    raise AssertionError("no formula fits its shapes")


@pytest.mark.parametrize("seed", range(40))
def test_random_formula_matches_with_commuted_operands(tmp_path, seed):
    check_random_formula(tmp_path, seed)
