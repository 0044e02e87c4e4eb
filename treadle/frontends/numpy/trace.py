"""One run of a function on tracers: the ops that it records and the inputs that they need."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from treadle.dialects.types import INT64, Array, DType, Spec
from treadle.errors import UnsupportedError
from treadle.frontends.numpy import known, live
from treadle.frontends.numpy.checks import check_integer_conversion
from treadle.frontends.numpy.faults import (
    TRANSLATED_ERRORS,
    TracingError,
    get_user_location,
    translate_numpy_error,
)
from treadle.frontends.numpy.memory import Layout, Link, Memory, read
from treadle.frontends.numpy.numbers import PYTHON_NUMBERS, NumberTracer, is_traced_python_int
from treadle.frontends.numpy.order import record_memory_order
from treadle.frontends.numpy.parameters import (
    convert_out_to_keyword,
    find_array_parameters,
    get_cached_signature,
)
from treadle.frontends.numpy.selection import Selection
from treadle.frontends.numpy.spans import Spans
from treadle.frontends.numpy.steps import HostExpression
from treadle.frontends.numpy.storage import Storage, element_type
from treadle.frontends.numpy.tape import as_tape_values
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer, find_tracers
from treadle.frontends.numpy.trees import PLAIN_ARRAYS, map_leaves

type Rule = Callable[..., object]
"""Takes NumPy's parameters. Those annotated `Tracer` or `Array` are converted to tracers first."""
type Rules = Mapping[object, Rule]
type Axes = int | tuple[int, ...] | None

_MASK_ADVICE = "its shape would depend on the data; keep the shape with np.where(mask, a, b)"
_ADVICE: Mapping[object, str] = dict.fromkeys(
    (np.argwhere, np.unique, np.extract, np.compress), _MASK_ADVICE
)
_REAL_ONLY = {
    np.clip, np.round, np.around, np.fix, np.median, np.quantile, np.percentile, np.average,
    np.nan_to_num, np.isposinf, np.isneginf, np.sinc, np.nanvar, np.nanstd, np.nanmax, np.nanmin,
    np.cov, np.corrcoef, np.interp, np.searchsorted, np.digitize, np.histogram, np.bincount,
    np.nanmedian, np.unwrap,
}  # fmt: skip


class Trace(Storage):
    def __init__(self, rules: Rules, argument_count: int) -> None:
        super().__init__(argument_count)
        self.rules = rules
        self.forbid_side_effects: Callable[..., AbstractContextManager[None]] = lambda *_: (
            nullcontext()
        )
        """A context manager that rejects loop and `cond` bodies that mutate Python state."""
        self.is_pattern = False
        """A pattern must match the plain op, so it gets no guards for NumPy's special values."""
        self.check_mask: Tracer | None = None
        """The elements that NumPy would compute, or None for all. Only they can fail a check."""
        self._in_rule, self._live_ops = False, 0

    # Operations.

    def apply(
        self, key: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Evaluate or record the NumPy function, ufunc method or ndarray method `key`."""
        args, kwargs = convert_out_to_keyword(key, args, kwargs)
        tracers = find_tracers(args)
        if kwargs:
            tracers += find_tracers(kwargs.values())
        if counts := [x for x in tracers if type(x) is NumberTracer and x.is_host_counter]:
            concretize: Any = partial(map_leaves, lambda x: self.static(x) if x is counts[0] else x)
            return self.apply(key, name, concretize(list(args)), concretize(dict(kwargs)))
        unknown = [x for x in tracers if x.known is None]
        if not unknown or (key not in self.rules and all(x.host_expression for x in unknown)):
            targets = known.find_write_targets(key, args, kwargs)
            if not any(x.memory.origin is not None for x in targets):
                evaluate = partial(known.evaluate, self, key, args, kwargs)
                if len(targets) > 1 or not self._stays_live(key, tracers):
                    return evaluate()
                record = partial(self._record, key, name, args, kwargs, tracers)
                return live.evaluate_and_record(self, evaluate, record, tracers, targets)
        elif not self.active and unknown[0].owner is not self:
            return unknown[0].owner.apply(key, name, args, kwargs)
        return self._record(key, name, args, kwargs, tracers)

    def _stays_live(self, key: object, tracers: Sequence[Tracer]) -> bool:
        is_recordable = self.active and key in self.rules and key not in known.METADATA_FUNCTIONS
        if not (
            is_recordable and any(x.memory.live and x.memory.sources - self.frozen for x in tracers)
        ):
            return False
        self._live_ops += 1
        return self._live_ops <= live.MAX_LIVE_OPS and all(x.owner is self for x in tracers)

    def _record(
        self,
        key: object,
        name: str,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        tracers: Sequence[Tracer],
    ) -> object:
        self.check_active()
        if self._in_rule:
            return self._dispatch_rule(key, name, args, kwargs, tracers)
        with self.recording_rule():
            result = self._dispatch_rule(key, name, args, kwargs, tracers)
        if type(result) is ScalarTracer and not (kwargs or result.host_expression):
            _attach_host_expression(result, *args if key == "__call__" else (key, *args))
        for output in find_tracers([result]):
            if (
                output.ndim > 1
                and key != "copy"
                and all(output.memory is not x.memory for x in tracers)
            ):
                record_memory_order(output, key, [*args, *kwargs.values()])
        return result

    @contextmanager
    def recording_rule(self) -> Iterator[None]:
        """Attribute the ops and errors of the block to the user's current expression."""
        if self._in_rule:
            yield
            return
        self.builder.place, self._in_rule = get_user_location(), True
        try:
            yield
        except TRANSLATED_ERRORS as error:
            raise translate_numpy_error(error) from None
        finally:
            self._in_rule = False

    @contextmanager
    def masking_checks(self, mask: Tracer | None) -> Iterator[None]:
        """Set `check_mask` in the block."""
        outer = self.check_mask
        if mask is not None:
            self.check_mask = mask if outer is None else outer & mask
        try:
            yield
        finally:
            self.check_mask = outer

    def _dispatch_rule(
        self,
        key: object,
        name: str,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        tracers: Sequence[Tracer],
    ) -> object:
        if Selection in map(type, tracers):
            return self.rules[Selection](key, name, args, kwargs)
        if (rule := self.rules.get(key)) is None:
            advice = _ADVICE.get(key, "call it outside the jitted function")
            raise UnsupportedError(f"{name} cannot be traced: {advice}")
        if key in _REAL_ONLY and any(x.dtype.kind == "c" for x in tracers):
            raise UnsupportedError(f"{name} of complex numbers cannot be traced")
        out = None
        if "out" in kwargs and "out" not in get_cached_signature(rule).parameters:
            out, kwargs = kwargs["out"], {k: x for k, x in kwargs.items() if k != "out"}
        try:
            array_indices, array_keywords = find_array_parameters(rule, len(args), tuple(kwargs))
        except TypeError as error:
            parameter_names = ", ".join(
                p for p in get_cached_signature(rule).parameters if p != "ufunc"
            )
            raise UnsupportedError(
                f"{name}: {error}; traced, it takes ({parameter_names})"
            ) from None
        args, kwargs = list(args), dict(kwargs)
        for position in array_indices:
            args[position] = self.tracer(args[position])
        for parameter in array_keywords:
            kwargs[parameter] = self.tracer(kwargs[parameter])
        result = rule(*args, **kwargs)
        return result if out is None else self._write_out(self.tracer(result), out)

    def _write_out(self, result: Tracer, out: object) -> Tracer:
        target = self.destination(out[0] if isinstance(out, tuple) else out)
        if target.shape != result.shape:
            raise ValueError(f"`out` has the shape {target.shape}, not {result.shape}")
        if target.dtype != result.dtype:
            raise UnsupportedError(f"`out` must be {result.dtype} here, not {target.dtype}")
        target.overwrite(result.value)
        return target

    def destination(self, out: object) -> Tracer:
        if not isinstance(out, Tracer) or (out.owner is not self and out.known is not None):
            raise UnsupportedError(
                "cannot write traced values into an outside array that is not tracked; pass it as "
                "an argument, or make it in the function with np.zeros or np.array"
            )
        self.tracer(out)
        return out

    # Tracer construction.

    def array(self, value: SSAValue, kind: type[Tracer] = Tracer) -> Tracer:
        dtype, shape = as_tape_values([value])[0].spec
        sizes: Any = shape  # On a tape they are all integers.
        return kind(self, dtype, sizes, Memory(value, self.scope))

    def result(self, value: SSAValue) -> Tracer:
        """Wrap `value` as a new array, or as a scalar if it is 0-d, as ufuncs and reductions do."""
        return self.array(value, Tracer if as_tape_values([value])[0].spec.shape else ScalarTracer)

    def create_linked_view(
        self, parent: Tracer, pull: Callable[[], SSAValue], push: Callable[[SSAValue], None]
    ) -> Tracer:
        """Return a view with its own memory, synchronized with `parent` by `pull` and `push`."""
        view = self.array(pull())
        view.memory.link, view.memory.synced_version = (
            Link(parent.memory, pull, push),
            parent.memory.version,
        )
        view.writable = parent.writable
        return view

    def tracer(self, operand: object, dtype: DType | None = None) -> Tracer:
        """Return `operand` as a tracer that records its ops. A constant takes `dtype`, if any."""
        if isinstance(operand, Tracer):
            if operand.owner is self:
                return operand.as_traced()
            if operand.known is None:
                self.check_tracer_owner(operand)
        elif isinstance(operand, list | tuple) and find_tracers(operand):
            return self.tracer(np.stack([self.tracer(item) for item in operand]))
        return self.array(self._constant(as_plain_array(operand, dtype)))

    def cast(self, operand: object, dtype: DTypeLike) -> SSAValue:
        target_dtype = element_type(dtype)
        if is_traced_python_int(operand) and target_dtype.kind in "iu":
            check_integer_conversion(operand, target_dtype)
        return self.builder.cast(self.tracer(operand, target_dtype).value, target_dtype)

    def argument(self, slot: int, name: str, example: object, spans: Spans | None = None) -> Tracer:
        array, recipe = np.asarray(example), HostExpression(None, (), slot, example)
        dtype = element_type(array.dtype, f"argument '{name}'")
        if type(example) in PYTHON_NUMBERS:
            number = NumberTracer(self, dtype, recipe)
            _ = number.value  # Keeps the inputs in the order of the arguments.
            return number
        if isinstance(example, np.generic):
            scalar = self.result(
                self.get_input_value(self.steps.add(np.asarray, slot), Spec(dtype, ()))
            )
            scalar.host_expression = recipe
            return scalar
        order = known.get_memory_order(array)
        stored, layout = array.transpose(order), None
        if order != sorted(order):
            slot = self.steps.add(methodcaller("transpose", *order), slot)
            layout = Layout.whole(stored.shape).transposed(np.argsort(order).tolist())
        if spans and (span := spans.find(stored)):
            flat = self.get_input_value(self.steps.add(span.of, slot), Spec(dtype, (span.size,)))
            memory = Memory(read(self.builder, flat, span.layout), self.scope)
        else:
            memory = Memory(self.get_input_value(slot, Spec(dtype, stored.shape)), self.scope)
        memory.slot, memory.name, memory.ordered = slot, name, stored.flags.c_contiguous
        memory.column_major, memory.given = array.flags.fnc, recipe
        self.outside.append(memory)
        return Tracer(self, dtype, array.shape, memory, layout)

    def track_captured_array(self, array: Array, name: str, *, live: bool) -> Tracer:
        """Track a captured `array`: an implicit argument, unless Python needs its values."""
        tracer = known.track(self, array)
        tracer.memory.origin, tracer.memory.name = array, name
        tracer.memory.sources, tracer.memory.live = frozenset([id(array)]), live
        tracer.memory.scope = self._outermost
        self.outside.append(tracer.memory)
        return tracer

    def variable(self, slot: int, name: str, example: object) -> Tracer:
        """Return a tracer for a captured number, which is re-read at each call."""
        if type(example) is int:  # It is never an input, and may be of any size.
            number: Tracer = NumberTracer(self, INT64, HostExpression(None, (), slot, example))
        else:
            number = self.argument(slot, name, example)
        number.memory.scope = number.memory.value_scope = self._outermost
        return number

    def static(self, scalar: Tracer) -> object:
        self.check_active()
        assert scalar.host_expression is not None
        return self.steps.evaluate_and_guard(lambda value: value, scalar.host_expression)


CURRENT_TRACE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def _attach_host_expression(result: Tracer, function: object, *inputs: object) -> None:
    operands = [x.host_expression if isinstance(x, Tracer) else x for x in inputs]
    if callable(function) and all(
        isinstance(x, (HostExpression, np.generic, *PYTHON_NUMBERS)) for x in operands
    ):
        result.host_expression = HostExpression(function, operands)


def as_plain_array(operand: object, dtype: DType | None = None) -> Array:
    if type(operand) in PYTHON_NUMBERS or isinstance(operand, Tracer):
        return np.asarray(operand, dtype)
    overrides = hasattr(operand, "__array_ufunc__") or hasattr(operand, "__array_priority__")
    if overrides and type(operand) not in PLAIN_ARRAYS and not isinstance(operand, np.generic):
        raise UnsupportedError(
            f"a {type(operand).__name__} has arithmetic of its own; convert it with np.asarray"
        )
    return np.asarray(operand, dtype)


def get_operand_trace(*operands: object) -> Trace:
    if tracers := find_tracers(operands):
        return next((x for x in tracers if x.owner.active), tracers[0]).owner
    raise TracingError("a traced value is used where NumPy needs a known one")


def get_promotion_operand(operand: object) -> DType | complex:
    """Return the argument for `operand` in `np.result_type`; Python numbers are weakly typed."""
    if isinstance(operand, Tracer):
        return operand.example if type(operand) is NumberTracer else operand.dtype
    if find_tracers([operand]):
        return get_operand_trace(operand).tracer(operand).dtype
    if isinstance(operand, int | float | complex) and not isinstance(operand, np.generic):
        return operand
    return as_plain_array(operand).dtype


def result_type(*operands: object) -> DType:
    return np.result_type(*map(get_promotion_operand, operands))


def require_supported_values(**arguments: tuple[object, Sequence[object]]) -> None:
    """Raise UnsupportedError unless each keyword's `(value, supported)` has a supported value."""
    for name, (value, supported) in arguments.items():
        if value not in supported:
            choices = " or ".join(map(repr, supported))
            raise UnsupportedError(f"{name}={value!r} cannot be traced; use {choices}")
