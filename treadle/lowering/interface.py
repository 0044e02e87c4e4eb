"""The metadata that the runtime needs besides a program's code: signature and weights."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, BuiltinAttribute, Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from treadle import limits
from treadle.dialects.graph import BindIndexOp, CallOp
from treadle.dialects.graph.constants import ConstantOp, Elements
from treadle.dialects.locations import attach_error_location, get_op_location
from treadle.dialects.loop import CheckOp
from treadle.dialects.program import (
    BY_ADDRESS,
    collect_size_symbols,
    get_input_names,
    get_input_ranges,
    get_output_names,
    get_overwritten_inputs,
    get_return_op,
    walk_tensor_ops,
)
from treadle.dialects.settings import get_custom_error
from treadle.dialects.types import Array, spec_of
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.passes.input_ports import make_port
from treadle.passes.plan_memory import ALIGNMENT
from treadle.passes.storage import Capacities, Storage
from treadle.runtime.artifact import Signature
from treadle.runtime.externals import ExternalCall

_KEY = "treadle.interface"


class Interface:
    def __init__(self, entry: FuncOp) -> None:
        _check_signature(entry)
        ops, outputs = list(walk_tensor_ops(entry.body.block)), get_return_op(entry).operands
        self.checks = _number_ops(op for op in ops if isinstance(op, CheckOp | BindIndexOp))
        self.calls = _number_ops(op for op in ops if isinstance(op, CallOp))
        names, bound_sizes = get_input_names(entry), Capacities(entry).bounds
        self.signature = Signature(
            tuple(map(make_port, names, entry.args, strict=True)),
            tuple(map(make_port, get_output_names(entry), outputs, strict=True)),
            tuple(collect_size_symbols(entry.args)),
            tuple(get_op_location(op) or f"index check {n + 1}" for op, n in self.checks.items()),
            tuple((names.index(name), *ends) for name, ends in get_input_ranges(entry).items()),
            calls=tuple(_describe_call(op).encode() for op in ops if isinstance(op, CallOp)),
            overwrites=tuple(get_overwritten_inputs(entry).items()),
            custom_errors=tuple(
                (n, *error) for op, n in self.checks.items() if (error := get_custom_error(op))
            ),
            data_sized=not bound_sizes.keys().isdisjoint(collect_size_symbols(outputs)),
        )
        self.sizes = (*self.signature.symbols, *bound_sizes)
        """The sizes passed to kernels: those of the inputs, then the data-dependent ones."""
        self.offsets: dict[Elements, int] = {}
        """The byte offset of each distinct constant in the weight buffer."""
        self.weight_bytes = 0
        for op in ops:
            if isinstance(op, ConstantOp) and op.elements.data not in self.offsets:
                if op.elements.data.is_repeated:
                    with attach_error_location(op):
                        limits.FILLED_BYTES.check(op.array.nbytes)
                self.offsets[op.elements.data] = self.weight_bytes
                self.weight_bytes += op.array.nbytes + -op.array.nbytes % ALIGNMENT

    @property
    def weights(self) -> tuple[tuple[int, Array], ...]:
        """Each distinct constant, with its offset."""
        return tuple((offset, elements.array) for elements, offset in self.offsets.items())

    def __str__(self) -> str:
        ports = (self.signature.inputs, self.signature.outputs)
        inputs, outputs = (", ".join(map(str, group)) for group in ports)
        return f"({inputs}) -> ({outputs}), {self.weight_bytes} bytes of weights"

    def attach_to(self, module: ModuleOp) -> None:
        module.attributes[_KEY] = InterfaceAttr(self)

    @staticmethod
    def of(module: ModuleOp) -> Interface:
        attribute = module.attributes.get(_KEY)
        if not isinstance(attribute, InterfaceAttr):
            raise InvalidProgramError("the module must come straight from convert-loop-to-affine")
        return attribute.data


@irdl_attr_definition
class InterfaceAttr(Data[Interface], BuiltinAttribute):
    """Prints as a plain summary string, so that any MLIR tool can parse the module."""

    name = _KEY

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Interface:
        parser.raise_error("an interface cannot be read back from text")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_bytes_literal(str(self.data).encode(errors="replace"))

    def print_builtin(self, printer: Printer) -> None:
        self.print_parameter(printer)


def _number_ops(ops: Iterable[Operation]) -> dict[Operation, int]:
    return {op: number for number, op in enumerate(ops)}


def _describe_call(op: CallOp) -> ExternalCall:
    specs = [spec_of(tensor) for tensor in (*op.operands, *op.results)]
    dtypes, ranks = [spec.dtype.name for spec in specs], [spec.rank for spec in specs]
    return ExternalCall(op.callee.data, len(op.operands), dtypes, ranks)


def _check_signature(entry: FuncOp) -> None:
    symbols, outputs = collect_size_symbols(entry.args), get_return_op(entry).operands
    for dim in (dim for tensor in entry.args for dim in spec_of(tensor).shape):
        is_simple = isinstance(dim, int) or dim.factor in symbols
        if not is_simple and BY_ADDRESS not in entry.attributes:
            message = f"a dimension of an input must be a number or a name, not {dim}"
            raise UnsupportedError(message, get_op_location(entry))
    storage, overwrites = Storage(entry), get_overwritten_inputs(entry)
    roots = [storage.get_buffer_root(output) for output in outputs]
    if len(set(roots)) < len(roots) or any(
        root.index != overwrites.get(position)
        if isinstance(root, BlockArgument)
        else isinstance(root.owner, ConstantOp)
        for position, root in enumerate(roots)
    ):
        message = "each output must be a distinct result of a loop.launch"
        raise InvalidProgramError(message, get_op_location(get_return_op(entry)))
