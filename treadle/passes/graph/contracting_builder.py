"""Builds the compiler's own formulas, inside which a product need not be rounded."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Operation, SSAValue

from treadle.dialects.graph import GraphBuilder, GraphOp, ReduceOp
from treadle.dialects.types import get_dtype, get_dtype_kind
from treadle.passes.graph.matching import get_operand_orders


class ContractingBuilder(GraphBuilder):
    """Fuses each float product that it has built into the sums that it builds from that product.

    A product from outside belongs to the source, and stays rounded.
    """

    def __init__(self, insert: Callable[[Operation], object], location: LocationAttr) -> None:
        super().__init__(insert, location)
        self._factors: dict[SSAValue, Sequence[SSAValue]] = {}

    def emit(self, op_type: type[GraphOp], *operands: SSAValue, **settings: object) -> SSAValue:
        if op_type.name == "graph.add":
            for addend, product in get_operand_orders(operands):
                if product in self._factors:
                    return self.apply("fma", *self._factors[product], addend)
        if op_type is ReduceOp and settings["reducer"] == "add" and operands[0] in self._factors:
            settings["contract"] = True
        result = super().emit(op_type, *operands, **settings)
        if op_type.name == "graph.mul" and get_dtype_kind(get_dtype(result)) == "f":
            self._factors[result] = operands
        return result
