"""Generates a Python fast path for one call signature. The C entry point checks the arrays.

For `f(x, 3, 0.5)`, where `f` multiplies by `1 / s`, it is about this:

    def shortcut(*args):
        if len(args) != 3: return NotImplemented
        a0, a1, a2 = args
        if type(a1) is not int or a1 != 3 or type(a2) is not float: return NotImplemented
        return try_call(a0, a2, truediv(1, a2))

The source contains only generated names. Every value is passed in a namespace.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treadle.frontends.numpy.convention import Convention
from treadle.frontends.numpy.trees import DICTS, Static, is_traced

Function = Callable[..., object]

_MAX_LINES = 200
_BY_VALUE = (int, bool, str, type(None))
_REJECT = "return NotImplemented"


def build_call_fast_path(
    args: Sequence[object],
    convention: Convention,
    try_call: Function,
    hold: Function | None,
    *,
    fixed: bool,
) -> Function | None:
    """Build a fast path for positional arguments like `args`; others give NotImplemented.

    `fixed` is whether the C entry point accepts only one set of shapes.
    """
    is_plain = convention.assemble is None and not convention.stores
    if is_plain and fixed and not (hold or convention.steps) and all(map(_is_c_array, args)):
        return try_call
    code = _FastPathEmitter(fixed)
    if not code.emit_unpack("args", args):
        return None
    if hold:
        code.emit_guard(f"not {code.bind_constant(hold)}()")
    for function, operands, constant in convention.steps:
        if constant:
            code.slots.append(code.bind_constant(function()))
        else:
            call = f"{code.bind_constant(function)}({code.format_slots(operands)})"
            code.slots.append(result := f"s{len(code.slots)}")
            code.emit_try(f"{result} = {call}")
    # The C entry writes in place only to an input that overlaps no other input.
    if len(convention.writes) > 1 or not {*convention.neighbours} <= {*convention.input_slots}:
        code.emit_try(f"{code.bind_constant(convention.check_writes)}([{', '.join(code.slots)}])")
    code.lines.append(
        f"outputs = {code.bind_constant(try_call)}({code.format_slots(convention.input_slots)})"
    )
    if is_plain:
        code.lines.append("return outputs")
    else:
        code.emit_return(convention)
    return code.compile_function() if len(code.lines) <= _MAX_LINES else None


class _FastPathEmitter:
    def __init__(self, fixed: bool) -> None:
        self._fixed = fixed
        self.lines: list[str] = []
        self.slots: list[str] = []
        self._namespace: dict[str, Any] = {}

    def bind_constant(self, value: object) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = value
        return name

    def format_slots(self, slots: Sequence[int]) -> str:
        return ", ".join(self.slots[n] for n in slots)

    def emit_guard(self, condition: str) -> None:
        self.lines.append(f"if {condition}: {_REJECT}")

    def emit_try(self, statement: str) -> None:
        self.lines += [f"try: {statement}", f"except Exception: {_REJECT}"]

    def emit_unpack(self, items: str, examples: Sequence[object]) -> bool:
        """Emit guards for `items`. Return False if the type of an example is unsupported."""
        names = [f"a{len(self.lines)}_{n}" for n in range(len(examples))]
        self.emit_try(f"[{', '.join(names)}] = {items}")
        return all(map(self._emit_type_guards, names, examples, strict=True))

    def _emit_type_guards(self, name: str, example: Any) -> bool:
        if type(example) is Static and type(example.value) in _BY_VALUE:
            example = example.value
        kind = type(example)
        self.emit_guard(f"type({name}) is not {self.bind_constant(kind)}")
        if kind in (tuple, list):
            return self.emit_unpack(name, example)
        if kind in DICTS and all(type(key) is str for key in example):
            self.emit_guard(f"[*{name}] != {self.bind_constant([*example])}")
            return self.emit_unpack(f"{name}.values()", [*example.values()])
        if kind in _BY_VALUE:
            self.emit_guard(f"{name} != {self.bind_constant(example)}")
            return True
        self.slots.append(name)
        if kind is np.ndarray:
            # For a non-contiguous array, the C entry point sees only the span.
            if not (self._fixed and example.flags.forc):
                self.emit_guard(f"{name}.shape != {self.bind_constant(example.shape)}")
            if not example.flags.forc:
                self.emit_guard(f"{name}.strides != {self.bind_constant(example.strides)}")
            return bool(example.dtype.isnative)
        return is_traced(example) and kind is not np.memmap

    def emit_return(self, convention: Convention) -> None:
        self.emit_guard("outputs is NotImplemented")
        self.lines.append(f"slots = [{', '.join(self.slots)}]")
        arrays = "outputs" if convention.output_count > 1 else "(outputs,)"
        finish = f"return {self.bind_constant(convention.finish)}(outputs, slots)"
        for output, slot, _ in convention.writes:
            check = f"{self.bind_constant(convention.check_writes)}(slots)"
            self.lines.append(f"if {arrays}[{output}] is not {self.slots[slot]}: {check}; {finish}")
        assemble = f"return {self.bind_constant(convention.assemble)}({arrays}, slots)"
        self.lines.append(finish if convention.stores else assemble)

    def compile_function(self) -> Function:
        source = "\n    ".join(["def shortcut(*args):", *self.lines])
        exec(compile(source, "<treadle shortcut>", "exec"), self._namespace)
        fast_path: Function = self._namespace.pop("shortcut")
        return fast_path


def _is_c_array(argument: object) -> bool:
    """0-d arrays are excluded: the C entry would accept a float, which promotes differently."""
    return type(argument) is np.ndarray and argument.ndim > 0 and argument.flags.c_contiguous
