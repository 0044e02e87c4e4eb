"""Rules whose violation makes a call invalid, so that no specialization need be tried.

A specialization's constraints only decide whether it can run a call. A rule is a node's own
requirement on the shapes of its operands, and holds for every specialization of the model.
"""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from treadle.builds.conditions import decode_constraint, encode_constraint
from treadle.dialects.index import Index, evaluate
from treadle.errors import ShapeError
from treadle.runtime.artifact import Array

type RuleKind = Literal["broadcast", "matmul"]


def name_input_axis(input_index: int, axis: int) -> str:
    """Return the name of the variable for `axis` of input `input_index` in a rule."""
    return f"input{input_index}_{axis}"


class ShapeRule(NamedTuple):
    kind: RuleKind
    location: str
    shapes: Sequence[Sequence[Index]]
    """The shapes of the node's operands."""
    preconditions: Sequence[Index]
    """`shapes` is valid only for calls in which each of these is nonnegative."""

    def encode(self) -> str:
        rows = [list(map(encode_constraint, row)) for row in (self.preconditions, *self.shapes)]
        return json.dumps([self.kind, self.location, *rows])

    @classmethod
    def decode(cls, text: str) -> Self:
        kind, location, *rows = json.loads(text)
        preconditions, *shapes = [list(map(decode_constraint, row)) for row in rows]
        return cls(kind, location, shapes, preconditions)

    def check(self, arrays: Sequence[Array]) -> None:
        """Raise ShapeError if the model's inputs `arrays` give the node invalid operands."""
        sizes = {
            name_input_axis(input_index, axis): size
            for input_index, array in enumerate(arrays)
            for axis, size in enumerate(array.shape)
        }
        if any(evaluate(condition, sizes) < 0 for condition in self.preconditions):
            return
        shapes = [[int(evaluate(dim, sizes)) for dim in shape] for shape in self.shapes]
        if reason := _find_violation(self.kind, shapes):
            raise ShapeError(f"shapes {' and '.join(map(str, shapes))} {reason}", self.location)


def _find_violation(kind: RuleKind, shapes: Sequence[Sequence[int]]) -> str | None:
    if kind == "matmul":
        left, right = shapes
        if left[-1] != (row_count := right[-2:][0]):
            return f"cannot be multiplied: {left[-1]} is not {row_count}"
        shapes = [left[:-2], right[:-2]]
    for axis in range(1, 1 + max(map(len, shapes))):
        sizes = [shape[-axis] for shape in shapes if len(shape) >= axis and shape[-axis] != 1]
        if mismatches := [size for size in sizes if size != sizes[0]]:
            return f"do not broadcast: {sizes[0]} is not {mismatches[0]}"
    return None
