"""Python scalars, which are weakly typed: they take the dtype of the array operand."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from xdsl.ir import SSAValue

from treadle.dialects.types import DType, Spec
from treadle.frontends.numpy.memory import Memory
from treadle.frontends.numpy.python_arithmetic import apply_operator
from treadle.frontends.numpy.steps import HostExpression
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer, find_tracers

if TYPE_CHECKING:
    from treadle.frontends.numpy.trace import Trace

PYTHON_NUMBERS = (bool, int, float, complex)
_EXAMPLES: dict[str, complex] = {"b": False, "i": 0, "f": 0.0, "c": 0j}
_NUMERIC = (np.ndarray, np.generic, *PYTHON_NUMBERS)


def _make_operator(name: str, *, reflected: bool = False) -> Callable[..., object]:
    def method(self: NumberTracer, *others: object) -> object:
        function = getattr(operator, f"__{name}__")
        if not all(type(x) in PYTHON_NUMBERS or type(x) is NumberTracer for x in others):
            if self.is_host_counter or not any(isinstance(x, _NUMERIC) for x in others):
                concrete = self._ask(lambda x: x)
                return function(*others, concrete) if reflected else function(concrete, *others)
            return getattr(Tracer, f"__{'r' * reflected}{name}__")(self, *others)
        operands = (*others, self) if reflected else (self, *others)
        if all(x.host_expression for x in operands if isinstance(x, Tracer)):
            return compute_in_python(self.owner, function, operands)
        return NumberTracer.of(apply_operator(self.owner, name, operands))

    return method


def _make_operator_pair(name: str) -> tuple[Callable[..., object], Callable[..., object]]:
    return _make_operator(name), _make_operator(name, reflected=True)


def compute_in_python(
    trace: Trace, function: Callable[..., object], operands: Sequence[object]
) -> object:
    """Apply `function` on the host at each call. An int is static unless a counter produces it."""
    trace.check_active()
    for operand in find_tracers(operands):
        trace.check_tracer_owner(operand)
    arguments = [x.host_expression if isinstance(x, Tracer) else x for x in operands]
    recipe = trace.steps.assign_slot(HostExpression(function, arguments))
    if function is operator.pow:  # The values decide between int, float and complex.
        trace.steps.evaluate_and_guard(type, recipe)
    has_counter = any(type(x) is NumberTracer and x.is_host_counter for x in operands)
    if type(recipe.example) in (PYTHON_NUMBERS if has_counter else (bool, float, complex)):
        return NumberTracer(trace, np.dtype(type(recipe.example)), recipe)
    return trace.steps.evaluate_and_guard(lambda x: x, recipe)


class NumberTracer(ScalarTracer):
    """A Python scalar. The host computes it if `host_expression` is set, else the program."""

    def __init__(self, owner: Trace, dtype: DType, source: HostExpression | SSAValue) -> None:
        value = None if isinstance(source, HostExpression) else source
        super().__init__(owner, dtype, (), Memory(value, owner.scope))
        self.example = _EXAMPLES[dtype.kind]
        """Any number of the same type."""
        if isinstance(source, HostExpression):
            self.host_expression = source

    @classmethod
    def of(cls, scalar: Tracer) -> NumberTracer:
        return cls(scalar.owner, scalar.dtype, scalar.value)

    @property
    def value(self) -> SSAValue:
        if self.host_expression is None:
            return super().value
        self.owner.check_active()
        return self.owner.get_input_value(
            self.owner.steps.get_expression_slot(self.host_expression), Spec(self.dtype, ())
        )

    @property
    def is_host_counter(self) -> bool:
        """Whether it is an int that varies by call. Combining it with an array makes it static."""
        return self.host_expression is not None and self.dtype.kind == "i"

    def get_imitated_type(self) -> type:
        return type(self.example)

    def __getattr__(self, name: str) -> Any:
        if self.host_expression is not None and name in ("real", "imag"):
            return compute_in_python(self.owner, operator.attrgetter(name), [self])
        if name in ("real", "imag"):
            return NumberTracer.of(getattr(np, name)(self))
        if name in ("is_integer", "as_integer_ratio", "hex"):
            return lambda: self._ask(operator.methodcaller(name))
        return super().__getattr__(name)

    def conjugate(self) -> object:
        return self.real - 1j * self.imag if self.dtype.kind == "c" else self

    def __repr__(self) -> str:
        return f"<traced {type(self.example).__name__}>"

    def __divmod__(self, other: object) -> object:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> object:
        return other // self, other % self

    __add__, __radd__ = _make_operator_pair("add")
    __sub__, __rsub__ = _make_operator_pair("sub")
    __mul__, __rmul__ = _make_operator_pair("mul")
    __truediv__, __rtruediv__ = _make_operator_pair("truediv")
    __floordiv__, __rfloordiv__ = _make_operator_pair("floordiv")
    __mod__, __rmod__ = _make_operator_pair("mod")
    __pow__, __rpow__ = _make_operator_pair("pow")
    __lshift__, __rlshift__ = _make_operator_pair("lshift")
    __rshift__, __rrshift__ = _make_operator_pair("rshift")
    __and__, __rand__ = _make_operator_pair("and")
    __or__, __ror__ = _make_operator_pair("or")
    __xor__, __rxor__ = _make_operator_pair("xor")
    __neg__, __pos__, __abs__, __invert__ = map(_make_operator, ("neg", "pos", "abs", "invert"))
    __lt__, __le__, __gt__, __ge__ = map(_make_operator, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = map(_make_operator, ("eq", "ne"))  # type: ignore[assignment]
    __hash__ = ScalarTracer.__hash__


def is_traced_python_int(value: object) -> TypeGuard[NumberTracer]:
    """Return whether `value` is an int that the program computes, like a `fori_loop` counter."""
    return type(value) is NumberTracer and value.host_expression is None and value.dtype.kind == "i"
