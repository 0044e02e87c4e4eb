"""`treadle_run`: the entry's launches, checks, branches and loops, as one function of blocks."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import arith, cf, func
from xdsl.dialects.builtin import FunctionType, i8, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from treadle.dialects import graph, loop
from treadle.dialects.index import Index
from treadle.dialects.locations import attach_error_location
from treadle.dialects.loop.stages import NO_INVALID_INDEX
from treadle.dialects.program import get_return_op
from treadle.dialects.types import spec_of
from treadle.errors import InvalidProgramError
from treadle.lowering.emitter import POINTER
from treadle.lowering.functions import Kernel
from treadle.lowering.glue import Glue, Service, make_pointer_parameters
from treadle.lowering.interface import Interface
from treadle.lowering.linkage import EXPORTED
from treadle.passes.plan_memory import get_arena_offsets
from treadle.passes.storage import Storage, get_tied_operands

_CALL = FunctionType.from_lists([POINTER, i64, POINTER, POINTER], [i32])
_POLL = FunctionType.from_lists([POINTER], [i32])
_COPY_BACK = FunctionType.from_lists([POINTER, POINTER, POINTER, i64], [])
_STOPPED = -1


def build_run(
    entry: func.FuncOp, kernels: Mapping[str, Kernel], interface: Interface
) -> func.FuncOp:
    e = Glue(interface.sizes, make_pointer_parameters("runtime", "args", "sizes"))
    runtime, args, _ = e.arguments
    if len(interface.sizes) > (input_size_count := len(interface.signature.symbols)):
        e.copy_sizes_to_stack(input_size_count)
    outputs = get_return_op(entry).operands
    addresses = [e.read(args, n) for n in range(len(entry.args) + len(outputs) + 2)]
    *buffers, arena, weights = addresses
    run = _RunBuilder(e, kernels, interface, Storage(entry), arena, weights)
    results = dict(zip(outputs, buffers[len(entry.args) :], strict=True))
    run.lower_block(entry.body.block, buffers[: len(entry.args)], results)
    if interface.signature.data_sized:
        extents = [dim for output in outputs for dim in spec_of(output).shape]
        e.write_all(e.read(runtime, Service.EXTENTS), map(e.indices.integer, extents))
    function = e.finish("treadle_run", [e.constant(0, i32)], EXPORTED)
    function.body.add_block(run.exits)
    return function


class _RunBuilder:
    def __init__(
        self,
        e: Glue,
        kernels: Mapping[str, Kernel],
        interface: Interface,
        storage: Storage,
        arena: SSAValue,
        weights: SSAValue,
    ) -> None:
        self.e, self.kernels, self.interface, self.storage = e, kernels, interface, storage
        self.runtime, self.arena, self.weights = e.arguments[0], arena, weights
        self.addresses: dict[SSAValue, SSAValue] = {}
        self.exits: list[Block] = []

    def lower_block(
        self, block: Block, arguments: Sequence[SSAValue], results: Mapping[SSAValue, SSAValue]
    ) -> None:
        """Lower `block`, given the addresses of its `arguments` and of its escaping `results`."""
        self.addresses.update(zip(block.args, arguments, strict=True))
        self.addresses.update(
            (self.storage.get_buffer_root(x), address) for x, address in results.items()
        )
        for op in list(block.ops)[:-1]:
            with attach_error_location(op):
                self._lower(op)

    def _lower(self, op: Operation) -> None:
        e = self.e
        for result, operand in get_tied_operands(op).items():
            self.addresses[op.results[result]] = self.addresses[op.operands[operand]]
        if isinstance(op, loop.LaunchOp | graph.IfOp | graph.CallOp):
            for tensor, offset in zip(op.results, get_arena_offsets(op), strict=True):
                if tensor not in self.addresses:
                    self.addresses[tensor] = e.advance(self.arena, offset)
        match op:
            case graph.ConstantOp():
                offset = self.interface.offsets[op.elements.data]
                self.addresses[op.result] = e.advance(self.weights, offset)
            case loop.LaunchOp():
                if op.kernel.data not in self.kernels:
                    message = f"@{op.kernel.data} has no loop.parallel; run build-loop-nests"
                    raise InvalidProgramError(message)
                buffers = self._get_addresses([*op.operands, *op.results])
                e.add(
                    func.CallOp(f"{op.kernel.data}.launch", [self.runtime, e.sizes, *buffers], [])
                )
            case loop.CheckOp():
                invalid_index = self._load_integer(op.offender)
                self._emit_check(
                    e.cmpi("eq", invalid_index, NO_INVALID_INDEX), op, invalid_index, op.limit.data
                )
            case graph.BindSizeOp():
                size = self._load_integer(op.value)
                if op.limit:
                    size = e.op(arith.MinSIOp, size, e.indices.integer(op.limit.data))
                lower_bound = e.read_size(op.variable.data) if op.monotonic else 0
                e.bind(op.variable.data, e.op(arith.MaxSIOp, size, lower_bound))
            case graph.BindIndexOp():
                index, limit = self._load_integer(op.value), e.indices.integer(op.limit.data)
                position = e.select(
                    e.cmpi("slt", index, 0), e.op(arith.AddiOp, index, limit), index
                )
                self._emit_check(e.cmpi("ult", position, limit), op, index, op.limit.data)
                e.bind(op.variable.data, position)
            case graph.CallOp():
                self._lower_call(op)
            case graph.IfOp():
                self._lower_if(op)
            case graph.RepeatOp():
                self._lower_loop(op)
            case _:
                raise InvalidProgramError("must become a launch before convert-loop-to-affine")

    def _get_addresses(self, tensors: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.addresses[tensor] for tensor in tensors]

    def _load_integer(self, tensor: SSAValue) -> SSAValue:
        return self.e.read(self.addresses[tensor], 0, i64)

    def _load_bool(self, tensor: SSAValue) -> SSAValue:
        return self.e.cmpi("ne", self.e.read(self.addresses[tensor], 0, i8), 0)

    def _exit_unless(self, condition: SSAValue, exit_block: Block) -> None:
        self.exits.append(exit_block)
        self.e.add(cf.ConditionalBranchOp(condition, next_block := Block(), [], exit_block, []))
        self.e.continue_in(next_block)

    def _emit_check(self, is_valid: SSAValue, op: Operation, index: SSAValue, limit: Index) -> None:
        e = self.e
        with e.inside() as failure:
            e.write(self.runtime, Service.FAULT_VALUE, index)
            e.write(self.runtime, Service.FAULT_LIMIT, e.indices.integer(limit))
            e.add(func.ReturnOp(e.constant(self.interface.checks[op] + 1, i32)))
        self._exit_unless(is_valid, failure)

    def _call_service(self, service: Service, type: FunctionType, *arguments: SSAValue) -> None:
        """Call a runtime service, and return `_STOPPED` if its status is nonzero."""
        (status,) = self.e.serve(self.runtime, service, type, [self.runtime, *arguments])
        stop = Block([func.ReturnOp(self.e.constant(_STOPPED, i32))])
        self._exit_unless(self.e.cmpi("eq", status, 0), stop)

    def _lower_call(self, op: graph.CallOp) -> None:
        e, tensors = self.e, [*op.operands, *op.results]
        extents = [e.indices.integer(dim) for x in tensors for dim in spec_of(x).shape]
        number = e.constant(self.interface.calls[op], i64)
        self._call_service(
            Service.CALL, _CALL, number, e.words(self._get_addresses(tensors)), e.words(extents)
        )

    def _lower_if(self, op: graph.IfOp) -> None:
        e, starts, after = self.e, (Block(), Block()), Block()
        e.add(cf.ConditionalBranchOp(self._load_bool(op.condition), starts[0], [], starts[1], []))
        for start, region in zip(starts, op.regions, strict=True):
            with e.enter_conditional(start):
                yielded = graph.get_yield_op(region.block).operands
                self.lower_block(
                    region.block,
                    self._get_addresses(op.inputs),
                    dict(zip(yielded, self._get_addresses(op.results), strict=True)),
                )
                e.add(cf.BranchOp(after))
        e.continue_in(after)

    def _lower_loop(self, op: graph.RepeatOp) -> None:
        """Lower a loop. A carried tensor that is not updated in place is double buffered."""
        e, swaps = self.e, self.storage.find_swapped_buffers(op)
        counted = op if isinstance(op, graph.ForOp) else None
        initial_buffers = self._get_addresses(op.initial)
        second_buffers = [
            e.advance(self.arena, get_arena_offsets(op)[position]) for position in swaps
        ]
        # The loop header takes the counter or condition, followed by all buffer addresses.
        state = [
            e.constant(0, i64) if counted else self._load_bool(op.operands[0]),
            *initial_buffers,
            *second_buffers,
        ]
        header, start, after = Block(arg_types=[x.type for x in state]), Block(), Block()
        e.add(cf.BranchOp(header, *state))
        e.continue_in(header)
        first, *carried = header.args
        current, alternate = carried[: len(initial_buffers)], carried[len(initial_buffers) :]
        continues = (
            e.cmpi("slt", first, e.indices.integer(counted.extent.data)) if counted else first
        )
        e.add(cf.ConditionalBranchOp(continues, start, [], after, []))
        with e.enter_conditional(start):
            self._call_service(Service.POLL, _POLL)
            if counted:
                e.bind(counted.variable.data, first)
            produced = [op.following[position] for position in swaps]
            self.lower_block(op.block, current, dict(zip(produced, alternate, strict=True)))
            condition = graph.get_yield_op(op.block).operands[: op.CONDITIONS]
            next_first = e.op(arith.AddiOp, first, 1) if counted else self._load_bool(*condition)
            following = self._get_addresses(op.following)
            e.add(
                cf.BranchOp(header, next_first, *following, *[current[n] for n in swaps.values()])
            )
        e.continue_in(after)
        if moved := [n for n, address in enumerate(current) if following[n] is not address]:
            self._copy_back([op.results[n] for n in moved], [current[n] for n in moved])

    def _copy_back(self, tensors: Sequence[SSAValue], current: Sequence[SSAValue]) -> None:
        e = self.e
        sizes = [e.indices.integer(spec_of(x).nbytes) for x in tensors]
        lists = e.words(current), e.words(self._get_addresses(tensors)), e.words(sizes)
        e.serve(self.runtime, Service.SETTLE, _COPY_BACK, [*lists, e.constant(len(tensors), i64)])
