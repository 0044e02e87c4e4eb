"""Upstream MLIR ops that xDSL lacks, or defines for scalars only. `mlir-opt` checks their types."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, IntegerAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure


class ComparisonOp(IRDLOperation, ABC):
    PREDICATES: ClassVar[list[str]]
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    predicate = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.PREDICATES[self.predicate.value.data]}, ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(f" : {self.lhs.type}")


@irdl_op_definition
class CmpiOp(ComparisonOp):
    name = "arith.cmpi"
    PREDICATES: ClassVar = arith.CMPI_COMPARISON_OPERATIONS


@irdl_op_definition
class CmpfOp(ComparisonOp):
    name = "arith.cmpf"
    PREDICATES: ClassVar = arith.CMPF_COMPARISON_OPERATIONS


@irdl_op_definition
class SelectOp(IRDLOperation):
    name = "arith.select"
    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(f" : {self.operands[0].type}, {self.result.type}")


class ConversionOp(IRDLOperation, ABC):
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.input)
        printer.print_string(f" : {self.input.type} to {self.result.type}")


@irdl_op_definition
class ExtSIOp(ConversionOp):
    name = "arith.extsi"


@irdl_op_definition
class ExtUIOp(ConversionOp):
    name = "arith.extui"


@irdl_op_definition
class TruncIOp(ConversionOp):
    name = "arith.trunci"


@irdl_op_definition
class SIToFPOp(ConversionOp):
    name = "arith.sitofp"


@irdl_op_definition
class UIToFPOp(ConversionOp):
    name = "arith.uitofp"


@irdl_op_definition
class FPToSIOp(ConversionOp):
    name = "arith.fptosi"


@irdl_op_definition
class FPToUIOp(ConversionOp):
    name = "arith.fptoui"


@irdl_op_definition
class ExpectOp(IRDLOperation):
    """Returns `value`, which LLVM may assume is almost always equal to `expected`."""

    name = "llvm.intr.expect"
    value = operand_def()
    expected = operand_def()
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class FreezeOp(IRDLOperation):
    """Replaces poison with an arbitrary fixed value, and emits no instruction."""

    name = "llvm.freeze"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class FromElementsOp(IRDLOperation):
    name = "vector.from_elements"
    elements = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class GatherOp(IRDLOperation):
    name = "vector.gather"
    base = operand_def()
    offset = operand_def()
    positions = operand_def()
    mask = operand_def()
    pass_through = operand_def()
    result = result_def()
    traits = traits_def(MemoryReadEffect())


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    name = "memref.prefetch"
    memref = operand_def()
    position = operand_def()
    is_write = prop_def(IntegerAttr, prop_name="isWrite")
    locality = prop_def(IntegerAttr, prop_name="localityHint")
    is_data = prop_def(IntegerAttr, prop_name="isDataCache")


@irdl_op_definition
class FunctionConstantOp(IRDLOperation):
    name = "func.constant"
    value = prop_def(FlatSymbolRefAttrConstr)
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class CallIndirectOp(IRDLOperation):
    name = "func.call_indirect"
    callee = operand_def()
    arguments = var_operand_def()
    outputs = var_result_def()
