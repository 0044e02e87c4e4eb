"""MLIR's generic form, for `mlir-opt` to read.

xDSL's custom forms are not all MLIR's, and its printer takes as long as building the ops did. This
printer omits names and indentation, and has xDSL format each attribute only once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue


def format_generic_form(ops: Iterable[Operation]) -> str:
    return "".join(map(_Writer().op, ops))


class _Writer:
    def __init__(self) -> None:
        self._numbers: dict[SSAValue | Block, int] = defaultdict(count().__next__)
        self._texts: dict[int, str] = {}
        """Keyed by `id`, since hashing an attribute costs about as much as formatting it."""

    def op(self, op: Operation) -> str:
        text = f"{self._format_values(op.results)} = " if op.results else ""
        text += f'"{op.name}"({self._format_values(op.operands)})'
        if op.successors:
            text += f"[{', '.join(f'^bb{self._numbers[block]}' for block in op.successors)}]"
        if op.properties:
            text += f" <{{{self._format_dict(op.properties)}}}>"
        if op.regions:
            text += f" ({', '.join(map(self._format_region, op.regions))})"
        if op.attributes:
            text += f" {{{self._format_dict(op.attributes)}}}"
        return (
            f"{text} : ({self._format_types(op.operands)}) -> ({self._format_types(op.results)})\n"
        )

    def _format_region(self, region: Region) -> str:
        return "{" + "".join(map(self._format_block, region.blocks)) + "}"

    def _format_block(self, block: Block) -> str:
        arguments = ", ".join(
            f"%{self._numbers[x]}: {self._format_attr(x.type)}" for x in block.args
        )
        return f"^bb{self._numbers[block]}({arguments}):\n" + "".join(map(self.op, block.ops))

    def _format_values(self, values: Iterable[SSAValue]) -> str:
        return ", ".join([f"%{self._numbers[value]}" for value in values])

    def _format_types(self, values: Iterable[SSAValue]) -> str:
        return ", ".join([self._format_attr(value.type) for value in values])

    def _format_dict(self, attributes: Mapping[str, Attribute]) -> str:
        return ", ".join(
            [f"{name} = {self._format_attr(value)}" for name, value in attributes.items()]
        )

    def _format_attr(self, attribute: Attribute) -> str:
        if (text := self._texts.get(id(attribute))) is None:
            text = self._texts[id(attribute)] = str(attribute)
        return text
