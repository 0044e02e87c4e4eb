"""Builds a random program. Each op is evaluated as it is added, to keep results comparable.

A float that a correct compiler may round differently is *fuzzy*, and only reaches functions that
are smooth. Sums and products of small integers are exact, so any misplaced element is detected.
"""

import math
import random
from typing import NamedTuple

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp

from random_programs.conditioning import find_ill_conditioned
from treadle.comparison import references
from treadle.dialects import graph
from treadle.dialects.index import var
from treadle.dialects.interpreter import Interpreter, interpret
from treadle.dialects.program import (
    INPUT_RANGES,
    evaluate_shape,
    get_entry_function,
    get_input_names,
)
from treadle.dialects.types import (
    BOOL,
    ELEMENT_TYPES,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Spec,
    get_dtype,
    get_dtype_kind,
    spec_of,
)
from treadle.errors import ShapeError
from treadle.passes.draws import get_special_values


class Scale(NamedTuple):
    extents: tuple[int, ...]
    elements: int
    """The maximum element count of a tensor."""


SMALL = Scale((1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65), 3000)
LARGE = Scale((1, 2, 3, 4, 5, 8, 13, 16, 24, 37, 48, 64, 100, 127, 130, 192, 257, 513), 80_000)
LONG = Scale((1, 2, 3, 5, 16, 33, 1023, 2049, 4096, 16385, 32768, 70001, 131073), 400_000)

_TERMS_PER_ELEMENT = 100
_NEAR_OVERFLOW = 1e38
"""Whether a sum of such numbers overflows depends on its order, so none is used as an operand."""
_SAME_BITS = {
    *("add", "sub", "div", "neg", "abs", "sign", "sqrt", "floor", "ceil", "round", "trunc"),
    *("copysign", "nextafter", "select", "rem", "cast", "copy", "update_slice", "call"),
    *("if", "for", "while"),
}
_DATA_MOVEMENT_KINDS = (graph.Kind.SOURCE, graph.Kind.BROADCAST, graph.Kind.INJECTIVE)
_SELECTION_OPS = {"max", "min", "set", "sort", "mod", "floor_div"}
_ARITHMETIC_OPS = {"add", "mul", "fma", "matmul", "conv"}


class InapplicableMoveError(Exception):
    """The current move is not applicable to the program."""


class RandomProgram(NamedTuple):
    module: ModuleOp
    calls: list[list[np.ndarray]]

    @property
    def inputs(self):
        return self.calls[0]

    def references(self):
        """Call it before rewriting the module."""
        return compute_module_references(self.module, self.inputs)


def compute_module_references(module, inputs):
    """Return the references that `treadle.comparison.assert_matches` takes."""
    return references(
        lambda arrays: interpret(module, arrays),
        inputs,
        lambda arrays: interpret(module, arrays, widen=True),
    )


class _Call(NamedTuple):
    interpreter: Interpreter
    arrays: dict

    def shape(self, shape):
        return evaluate_shape(shape, self.interpreter.sizes)


def is_float(x):
    return get_dtype_kind(get_dtype(x)) == "f"


def _get_magnitudes(array):
    return np.nan_to_num(np.abs(array.astype(FLOAT64)), posinf=0)


class RandomProgramBuilder(graph.ProgramBuilder):
    def __init__(self, seed, scale, *, fp_contract=True):
        super().__init__()
        self.insert, self.scale = self._record, scale
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.has_specials, self.has_empties = self.chance(0.25), self.chance(0.05)
        self.is_whole = self.chance(0.3 if scale is SMALL else 0.7)
        self._same_bits = _SAME_BITS if fp_contract else {*_SAME_BITS, "mul"}
        self.fuzzy = set()
        self.unsigned = set()
        """Floats whose zeros may have either sign."""
        self.symbols = self.pick(((), (), (), ("N",), ("N", "M")))
        while True:
            self.calls = [_Call(Interpreter(sizes), {}) for sizes in self._choose_sizes()]
            shape = [*map(var, self.symbols), *[self.extent() for _ in range(4)]]
            shape = shape[: max(self.pick((0, 1, 2, 2, 2, 3, 3, 4, 4, 5)), len(self.symbols))]
            min_elements = 0 if scale is SMALL else scale.elements // 40
            if min_elements <= self.count([dim or 1 for dim in shape]) <= scale.elements:
                break
        self.random.shuffle(shape)
        self.pool = [self.argument(self.dtype(), tuple(shape))]

    def _choose_sizes(self):
        choices = self.scale.extents, (0, 1, 1, 2, 3, 7), (*self.scale.extents, 0)
        calls = choices if self.symbols else choices[:1]
        return [{name: self.pick(extents) for name in self.symbols} for extents in calls]

    def pick(self, choices):
        return self.random.choice(list(choices))

    def chance(self, probability):
        return self.random.random() < probability

    def count(self, shape):
        return max(math.prod(call.shape(shape)) for call in self.calls)

    def least(self, extent):
        return min(call.shape([extent])[0] for call in self.calls)

    def arrays(self, x):
        return [call.arrays[x] for call in self.calls]

    def largest(self, x):
        """Return the largest finite magnitude in `x`."""
        return max(_get_magnitudes(array).max(initial=0) for array in self.arrays(x))

    def is_finite(self, x):
        return all(np.isfinite(array).all() for array in self.arrays(x))

    def is_integer_valued(self, x):
        magnitudes = map(_get_magnitudes, self.arrays(x))
        return x not in self.fuzzy and all((np.floor(m) == m).all() for m in magnitudes)

    # Adding ops

    def attempt(self, move):
        """Apply `move` and return True, or roll it back and return False."""
        x = self.pool[-1] if self.chance(0.75) else self.pick(self.pool)
        last, input_count = self.block.last_op, len(self.block.args)
        try:
            y = move(self, x)
        except InapplicableMoveError, ShapeError:
            y = None
        if y is None:
            while self.block.last_op is not last:
                self.block.erase_op(self.block.last_op)
            for unused in reversed(self.block.args[input_count:]):
                self.block.erase_arg(unused)
                self._input_names.pop()
        elif not is_float(y) or self.largest(y) <= (100 if y in self.fuzzy else _NEAR_OVERFLOW):
            self.pool.append(y)
        return y is not None

    def _record(self, op):
        self.block.add_op(op)
        terms = [op.depth] if isinstance(op, graph.ContractionOp) else []
        for result in op.results:
            self._check_size(spec_of(result).shape, terms)
        for interpreter, arrays in self.calls:
            arrays.update(zip(op.results, interpreter.run(op, arrays), strict=True))
        floats, read = [*filter(is_float, op.results)], {x for o in op.walk() for x in o.operands}
        name = op.name.removeprefix("graph.")
        same_bits = name in self._same_bits or getattr(op, "KIND", None) in _DATA_MOVEMENT_KINDS
        if self.unsigned & read or not same_bits:
            self.unsigned.update(floats)
        if self.fuzzy & read or (floats and not same_bits and not self._is_exact(op, name)):
            self.fuzzy.update(floats)

    def _check_size(self, shape, terms=()):
        max_elements = 2 * self.scale.elements
        if len(shape) > 5 or self.count([dim or 1 for dim in shape]) > max_elements:
            raise InapplicableMoveError
        if self.count([*shape, *terms]) > _TERMS_PER_ELEMENT * max_elements:
            raise InapplicableMoveError

    def _is_exact(self, op, name):
        """Return whether `op`'s value is independent of evaluation order and of extra precision."""
        if isinstance(op, graph.CompositeOp):
            return False
        combiner = op.properties.get("reducer") or op.properties.get("combine")
        name = combiner.data if combiner else name
        if name in _SELECTION_OPS or name not in _ARITHMETIC_OPS:
            return name in _SELECTION_OPS
        if not all(map(self.is_integer_valued, op.operands)):
            return False
        limit = 2 ** ml_dtypes.finfo(op.spec.dtype).nmant
        for interpreter, arrays in self.calls:
            worst = [_get_magnitudes(arrays[x]) if is_float(x) else arrays[x] for x in op.operands]
            with np.errstate(all="ignore"):
                bound = op.evaluate(interpreter.sizes, *worst)
            if not np.all(bound <= limit):
                return False
        return True

    def _exclude_ill_conditioned(self):
        """Output the operands of ill-conditioned values instead. They may still be operands."""
        excluded = set()
        for interpreter, arrays in self.calls:
            inputs = [arrays[x] for x in self.block.args]
            excluded |= find_ill_conditioned(self.block, interpreter.sizes, inputs, self.fuzzy)
        for op in reversed([*self.block.ops]):
            if excluded.intersection(op.results) and not any(x.uses for x in op.results):
                self.block.erase_op(op)
        self.pool = [x for x in self.pool if x not in excluded]
        return excluded

    def program(self):
        excluded = self._exclude_ill_conditioned()
        unused = [x for op in self.block.ops for x in op.results if not x.uses]
        unused = [x for x in unused if x not in excluded]
        outputs = [*unused, *self.random.choices(self.pool, k=self.pick((0, 0, 1)) + (not unused))]
        hints = {name: self.pick(self.scale.extents) for name in self.symbols if self.chance(0.4)}
        output_by_type = {y.type: index for index, y in enumerate(outputs) if self.chance(0.3)}
        overwrites = {
            output_by_type[x.type]: x.index for x in self.block.args if x.type in output_by_type
        }
        module = self.finish([(f"y{i}", y) for i, y in enumerate(outputs)], hints, overwrites)
        entry, ranges = get_entry_function(module), {}
        for name, x in zip(get_input_names(entry), entry.args, strict=True):
            values = np.concatenate([array.ravel() for array in self.arrays(x)])
            if values.dtype.kind == "i" and values.size and self.chance(0.5):
                bounds = int(values.min()), int(values.max())
                ranges[name] = ArrayAttr(IntegerAttr(end, 64) for end in bounds)
        if ranges:
            entry.attributes[INPUT_RANGES] = DictionaryAttr(ranges)
        return RandomProgram(module, [[call.arrays[x] for x in entry.args] for call in self.calls])

    # Types and operands

    def dtype(self):
        return self.pick([*ELEMENT_TYPES, *[FLOAT32] * 12, FLOAT64, INT32, INT32, INT64])

    def extent(self):
        if self.symbols and self.chance(0.25):
            return var(self.pick(self.symbols))
        return 0 if self.has_empties and self.chance(0.25) else self.pick(self.scale.extents)

    def axis(self, x):
        if not spec_of(x).rank:
            raise InapplicableMoveError
        return self.random.randrange(spec_of(x).rank)

    def axes(self, x):
        rank = spec_of(x).rank
        return sorted(self.random.sample(range(rank), min(self.pick((1, 1, 1, 2, 3)), rank)))

    def sample(self, dtype, shape, *, specials=False):
        if dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < self.pick((0.5, 0.5, 0.02, 0.98)))
        if get_dtype_kind(dtype) == "f":
            array = self.numbers.normal(0, 1.5, shape)
            array = np.round(array) if self.is_whole else array
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            if self.chance(0.7):
                low, high = self.pick((0, max(low, -9))), 9
            array = self.numbers.integers(low, high, shape, dtype, endpoint=True)
        array = np.array(array).astype(dtype)
        if specials:
            # A few suffice to detect a dropped one; many would make every sum NaN.
            where = self.numbers.random(shape) < self.pick((0.1, 2 / max(array.size, 4)))
            array[where] = self.numbers.choice(get_special_values(dtype), np.count_nonzero(where))
        return array

    def argument(self, dtype, shape, sample=None):
        """Add an input with values `sample(shape)`. Derived dimensions are broadcast from 1."""
        input_shape = tuple(
            dim if isinstance(dim, int) or dim.factor in self.symbols else 1 for dim in shape
        )
        self._check_size(input_shape)
        x = self.input(f"x{len(self.block.args)}", Spec(dtype, input_shape))
        for call in self.calls:
            size = call.shape(input_shape)
            array = sample(size) if sample else self.sample(dtype, size, specials=self.has_specials)
            call.arrays[x] = np.asarray(array).astype(dtype)
        return self.broadcast(x, shape)

    def weights(self, dtype, shape, sample=None):
        static = tuple(dim if isinstance(dim, int) else 1 for dim in shape)
        self._check_size(static)
        array = sample(static) if sample else self.sample(dtype, static)
        return self.broadcast(self.constant(np.asarray(array).astype(dtype)), shape)

    def fresh(self, dtype, shape, sample=None):
        return self.pick((self.argument, self.weights))(dtype, shape, sample)

    def choose_operand(self, x, *, computed=True):
        """Return an operand with the element type of `x` that broadcasts to it."""
        dtype, shape = spec_of(x)
        if self.chance(0.3):
            numbers = (0, 1, 2, 3, 4, -1, 0.5) if is_float(x) else (0, 1, 2, 3, 4, 7, 8, 64, -1)
            splat = [dim if isinstance(dim, int) else 1 for dim in shape[-self.pick((1, 2)) :]]
            return self.constant(np.full(self.pick((splat, ())), self.pick(numbers)).astype(dtype))
        if computed and self.chance(0.4):
            return self.pick(y for y in (x, *self.pool) if spec_of(y) == spec_of(x))
        trailing = shape[self.random.randint(0, len(shape)) :]
        return self.fresh(dtype, tuple(1 if self.chance(0.2) else dim for dim in trailing))

    def reducer(self, x):
        if get_dtype(x) == BOOL:
            return self.pick(("max", "min"))
        # A product of floats overflows or not depending on the order.
        return self.pick(("add", "add", "max", "min", *["mul"] * (not is_float(x))))
