"""Turns a function in nest form into one of `affine`, `scf`, `vector`, `arith` and `memref`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from xdsl.dialects import affine, arith, builtin, func, llvm, memref, scf, vector
from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from treadle.dialects import loop, upstream
from treadle.dialects.index import Index, split_linear, substitute, var
from treadle.dialects.index.expr import as_call
from treadle.dialects.index.ranges import ANY_INTEGER
from treadle.dialects.index.syntax import is_size_name
from treadle.dialects.locations import attach_error_location
from treadle.dialects.loop.analysis import CACHE_LINE_BYTES
from treadle.dialects.types import (
    BOOL,
    FLOAT16_DTYPES,
    DType,
    get_dtype,
    get_lane_count,
    make_buffer_type,
    make_value_type,
)
from treadle.errors import InvalidProgramError, UnsupportedError
from treadle.lowering.arithmetic import apply_function
from treadle.lowering.casts import cast
from treadle.lowering.dots import find_dot_op, lower_dot
from treadle.lowering.emitter import (
    INDEX,
    POINTER,
    Emitter,
    get_bits_dtype,
    get_register_dtype,
    get_register_type,
    make_i64_array_attr,
)
from treadle.lowering.gathers import Gatherer
from treadle.lowering.indices import IndexLowering
from treadle.lowering.lanes import LaneLowering
from treadle.lowering.linkage import ALWAYS_INLINED, NEVER_INLINED, RARELY_CALLED
from treadle.runtime.target import Target

_BYTE: DType = np.dtype(np.int8)
_NO_ALIAS = builtin.DictionaryAttr({"llvm.noalias": builtin.UnitAttr()})
_EXTENTS = llvm.LLVMArrayType(builtin.IntAttr(1), builtin.i64)
_MEMREF_DESCRIPTOR = llvm.LLVMStructType.from_type_list(
    [POINTER, POINTER, builtin.i64, _EXTENTS, _EXTENTS]
)


@dataclass(frozen=True)
class Kernel:
    """A function with a `loop.parallel`, and what its callers must provide."""

    function: func.FuncOp
    parallel: loop.ParallelOp
    allocs: Sequence[loop.AllocOp]
    sizes: Sequence[str]

    @property
    def name(self) -> str:
        return self.function.sym_name.data

    @classmethod
    def of(cls, function: func.FuncOp) -> Kernel | None:
        top = list(function.body.ops)
        parallel = next((op for op in top if isinstance(op, loop.ParallelOp)), None)
        if parallel is None:
            return None
        allocs = [op for op in top if isinstance(op, loop.AllocOp)]
        ops = (op for op in function.walk() if isinstance(op, loop.LoopOp))
        names = frozenset().union(*[op.get_free_variables() for op in ops])
        return cls(function, parallel, allocs, sorted(filter(is_size_name, names)))


def lower_kernel(kernel: Kernel, target: Target) -> func.FuncOp:
    """Return a function of one pointer per buffer and alloc, the sizes, and a range of tiles."""
    buffers = [*kernel.function.args, *(alloc.result for alloc in kernel.allocs)]
    e = Emitter([POINTER] * len(buffers) + [INDEX] * (len(kernel.sizes) + 2))
    *sizes, first, last = numbers = e.arguments[len(buffers) :]
    for number, name in zip(numbers, [*kernel.sizes, "first_tile", "last_tile"], strict=True):
        number.name_hint = number.extract_valid_name_hint(name)
    body = _BodyLowering(e, target, dict(zip(kernel.sizes, sizes, strict=True)))
    body.tiles[kernel.parallel] = first, last
    for buffer, pointer in zip(buffers, e.arguments, strict=False):
        body.values[buffer] = _build_memref(e, pointer, _lower_type(buffer))
        body.pointers[buffer] = pointer
        body.values[buffer].name_hint = buffer.name_hint
    function = e.finish(kernel.name, body.lower(kernel.function.body.block), NEVER_INLINED)
    function.arg_attrs = builtin.ArrayAttr(
        [_NO_ALIAS] * len(buffers) + [builtin.DictionaryAttr({})] * len(numbers)
    )
    return function


def lower_helper(helper: func.FuncOp, target: Target) -> func.FuncOp:
    e = Emitter([_lower_type(argument) for argument in helper.args])
    body = _BodyLowering(e, target, {})
    body.values.update(zip(helper.args, e.arguments, strict=True))
    linkage = RARELY_CALLED if "no_inline" in helper.attributes else ALWAYS_INLINED
    return e.finish(helper.sym_name.data, body.lower(helper.body.block), linkage)


def _build_memref(e: Emitter, pointer: SSAValue, type: Attribute) -> SSAValue:
    """Wrap `pointer`: a memref argument would lose `noalias`. Only the aligned pointer is read."""
    empty = e.op(llvm.UndefOp, to=_MEMREF_DESCRIPTOR)
    filled = e.op(
        llvm.InsertValueOp, empty, pointer, to=empty.type, position=make_i64_array_attr((1,))
    )
    return e.op(builtin.UnrealizedConversionCastOp, filled, to=type)


def _get_memory_dtype(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else get_register_dtype(dtype)


def _lower_type(value: SSAValue) -> Attribute:
    if isinstance(value.type, MemRefType):
        return make_buffer_type(_get_memory_dtype(get_dtype(value)))
    return get_register_type(get_dtype(value), get_lane_count(value))


class _BodyLowering:
    def __init__(self, e: Emitter, target: Target, sizes: dict[str, SSAValue]) -> None:
        self.e = e
        self.target = target
        self.indices = IndexLowering(e, sizes.get)
        self.values: dict[SSAValue, SSAValue] = {}
        self.pointers: dict[SSAValue, SSAValue] = {}
        self.tiles: dict[Operation, tuple[SSAValue, SSAValue]] = {}
        self._loaded_names: dict[SSAValue, str] = {}

    def lower(self, block: Block) -> list[SSAValue]:
        """Emit the ops of `block`, and return the lowered operands of its terminator."""
        *ops, terminator = block.ops
        for op in ops:
            with attach_error_location(op):
                self.values.update(zip(op.results, self._lower_op(op), strict=True))
        return [self.values[x] for x in terminator.operands]

    def _lower_op(self, op: Operation) -> Sequence[SSAValue]:
        operands = [self.values[x] for x in op.operands]
        match op:
            case loop.ValueOp():
                return [self._lower_value(op, operands)]
            case loop.AccessOp():
                return self._lower_access(op)
            case loop.CountedOp():
                return self._join_vectors(
                    self._lower_loop(op, self._split_vectors(operands)), op.results
                )
            case loop.IfOp():
                return self._lower_if(op, *operands)
            case loop.GatherOp():
                return [self._convert_loaded(self._lower_gather(op, *operands), op.result)]
            case loop.AllocOp() if op.result in self.values:
                return [self.values[op.result]]
            case func.CallOp():
                types = [_lower_type(result) for result in op.results]
                return self.e.add(func.CallOp(op.callee, operands, types)).results
        raise UnsupportedError("cannot stand here in a kernel of nest form")

    # Values

    def _lower_value(self, op: loop.ValueOp, operands: list[SSAValue]) -> SSAValue:
        if isinstance(op, loop.FunctionOp):
            if dot := find_dot_op(op, self.target):
                return lower_dot(self.e, op, dot, self.values, self.target)
            return apply_function(self.e, op, operands, self.target)
        e, dtype, lanes = self.e, get_dtype(op.result), get_lane_count(op.result)
        type = get_register_type(dtype, lanes)
        match op:
            case loop.ConstantOp() if dtype in FLOAT16_DTYPES:
                return e.constant(
                    int(np.array(op.number.value, dtype).view(get_bits_dtype(dtype))), type
                )
            case loop.ConstantOp():
                return e.constant(op.number.value, type)
            case loop.IndexOp() if lanes:
                return LaneLowering(self.indices, lanes).value(op.index.data, dtype)
            case loop.IndexOp():
                return e.resize(self.indices.integer(op.index.data), dtype, signed=True)
            case loop.HoldsOp() if lanes:
                return LaneLowering(self.indices, lanes).holds(
                    op.index.data, _is_combined(op.result)
                )
            case loop.HoldsOp():
                return e.cmpi("sge", self.indices.value(op.index.data), 0)
            case loop.CastOp():
                return cast(e, operands[0], get_dtype(op.operands[0]), dtype)
            case loop.BitcastOp():
                return e.bitcast(operands[0], get_register_dtype(dtype))
            case loop.VectorOp() if len(operands) == 1:
                return e.op(vector.BroadcastOp, *operands, to=type)
            case loop.VectorOp():
                return e.op(upstream.FromElementsOp, *operands, to=type)
            case loop.ShuffleOp():
                return e.shuffle(operands[0], operands[1], op.picks.data)
            case loop.ExtractOp():
                return e.extract(operands[0], op.lane.data)
        assert isinstance(op, loop.AnyOp)
        return e.any(*operands)

    # Memory

    def _lower_address(self, op: loop.AccessOp) -> SSAValue:
        renamed: dict[str, Index] = {}
        for name, loaded in op.loaded_indices.items():
            unique = self._loaded_names.setdefault(loaded, f"v0_{len(self._loaded_names)}")
            if unique not in self.indices.ranges.bounds:
                value = self.e.op(arith.IndexCastOp, self.values[loaded], to=INDEX)
                self.indices.bind(unique, value, ANY_INTEGER, is_dimension=False)
            renamed[name] = var(unique)
        return self.indices.value(substitute(op.index.data[0], renamed))

    def _lower_access(self, op: loop.AccessOp) -> Sequence[SSAValue]:
        if not isinstance(op.source.type, MemRefType):
            raise InvalidProgramError("reads a tensor; run build-loop-nests first")
        e, buffer, position = self.e, self.values[op.source], self._lower_address(op)
        mask = self.values[op.mask] if op.mask else None
        if isinstance(op, loop.LoadOp):
            stored = make_value_type(get_dtype(buffer), get_lane_count(op.result))
            operands = [buffer, position]
            load: type[Operation] = vector.LoadOp if get_lane_count(op.result) else memref.LoadOp
            if mask:
                load, operands = vector.MaskedLoadOp, [*operands, mask, e.constant(0, stored)]
            loaded = e.add(load.create(operands=operands, result_types=[stored])).results[0]
            return [self._convert_loaded(loaded, op.result)]
        if isinstance(op, loop.StoreOp):
            value = self.values[op.value]
            if get_dtype(value) == BOOL:
                value = e.resize(value, _BYTE, signed=False)
            if mask:
                e.add(vector.MaskedStoreOp.create(operands=[buffer, position, mask, value]))
            elif op.stream and op.stream.data:
                self._store_nontemporal(value, self.pointers[op.source], position)
            elif get_lane_count(value) == 3 and get_dtype(value).itemsize == 1:
                # For AArch64, LLVM 22 miscompiles a store of three bytes narrowed from 64 bits.
                pair = e.shuffle(value, value, (0, 1))
                e.add(vector.StoreOp.create(operands=[pair, buffer, position]))
                last = e.extract(value, 2)
                after = e.op(arith.AddiOp, position, self.indices.value(2))
                e.add(memref.StoreOp.create(operands=[last, buffer, after]))
            else:
                store = vector.StoreOp if get_lane_count(value) else memref.StoreOp
                e.add(store.create(operands=[value, buffer, position]))
            return []
        assert isinstance(op, loop.PrefetchOp)
        properties = {
            "isWrite": IntegerAttr.from_bool(bool(op.write and op.write.data)),
            "localityHint": IntegerAttr(4 - op.level.data, builtin.i32),
            "isDataCache": IntegerAttr.from_bool(True),
        }
        e.add(upstream.PrefetchOp.create(operands=[buffer, position], properties=properties))
        return []

    def _store_nontemporal(self, value: SSAValue, pointer: SSAValue, position: SSAValue) -> None:
        """Emit an LLVM store: before LLVM 22, `vector.store` cannot state the alignment."""
        offset = self.e.op(arith.IndexCastOp, position, to=builtin.i64)
        element = make_value_type(get_dtype(value))
        address = self.e.add(llvm.GEPOp(pointer, [llvm.GEP_USE_SSA_VAL], element, [offset]))
        self.e.add(llvm.StoreOp(value, address, alignment=CACHE_LINE_BYTES, nontemporal=True))

    def _lower_gather(self, op: loop.GatherOp, buffer: SSAValue, *operands: SSAValue) -> SSAValue:
        gatherer, source = Gatherer(self.e, self.target, buffer), op.positions.owner
        if op.mask:
            return gatherer.emit_gather(*operands)
        if isinstance(source, loop.IndexOp) and (
            linear := split_linear(source.index.data, loop.LANE)
        ):
            stride, first = map(self.indices.value, linear)
            return gatherer.strided(first, stride, get_lane_count(op.result) or 1)
        return gatherer.gather_or_permute(*operands)

    def _convert_loaded(self, loaded: SSAValue, original: SSAValue) -> SSAValue:
        return self.e.cmpi("ne", loaded, 0) if get_dtype(original) == BOOL else loaded

    # Control flow

    def _get_lane_groups(self, value: SSAValue) -> list[tuple[int, ...]]:
        """Return lane groups to carry separately: LLVM would scalarize a three-register vector."""
        lanes, register = get_lane_count(value) or 1, self.target.lanes(get_dtype(value).itemsize)
        step = lanes if lanes.bit_count() == 1 else register
        return [tuple(range(start, min(start + step, lanes))) for start in range(0, lanes, step)]

    def _split_vectors(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [
            x if len(pieces) == 1 else self.e.shuffle(x, x, piece)
            for x, pieces in zip(values, map(self._get_lane_groups, values), strict=True)
            for piece in pieces
        ]

    def _join_vectors(
        self, pieces: Sequence[SSAValue], originals: Sequence[SSAValue]
    ) -> list[SSAValue]:
        remaining = iter(pieces)
        return [self.e.join([*islice(remaining, len(self._get_lane_groups(x)))]) for x in originals]

    def _lower_loop(self, op: loop.CountedOp, initial: Sequence[SSAValue]) -> Sequence[SSAValue]:
        e, indices, extent = self.e, self.indices, op.extent.data
        limits = min_call.args if (min_call := as_call(extent, "min")) else (extent,)
        is_affine = op in self.tiles or all(map(indices.is_affine, limits))
        types, outside = [x.type for x in initial], indices.ranges
        bounds = outside.with_axes(op.get_bound_axes()).bounds[op.variable.data]
        with e.inside([INDEX, *types]) as block:
            counter, *carried = block.args
            counter.name_hint = counter.extract_valid_name_hint(op.variable.data)
            indices.bind(op.variable.data, counter, bounds, is_dimension=is_affine)
            self.values.update(
                zip(op.block.args, self._join_vectors(carried, op.results), strict=True)
            )
            terminator = affine.YieldOp if is_affine else scf.YieldOp
            e.add(terminator.create(operands=self._split_vectors(self.lower(op.block))))
        indices.ranges = outside
        if not is_affine:
            start, stop, step = map(indices.value, (0, extent, 1))
            return e.add(scf.ForOp(start, stop, step, initial, block)).results
        if op in self.tiles:
            starts, stops = ([tile] for tile in self.tiles[op])
            lower = upper = builtin.AffineMapAttr(AffineMap(0, 1, (AffineExpr.symbol(0),)))
        else:
            (lower, starts), (upper, stops) = indices.affine_map([0]), indices.affine_map(limits)
        lowered = affine.ForOp.from_region(
            starts, stops, initial, types, lower, upper, Region(block)
        )
        return e.add(lowered).results

    def _lower_if(self, op: loop.IfOp, condition: SSAValue) -> Sequence[SSAValue]:
        if "rare" in op.attributes:
            condition = self.e.op(upstream.ExpectOp, condition, False)
        bodies, outside = [], self.indices.ranges
        for region in op.regions:
            with self.e.inside() as block:
                self.e.add(scf.YieldOp(*self.lower(region.block)))
            self.indices.ranges = outside
            bodies.append(Region(block))
        types = [_lower_type(result) for result in op.results]
        return self.e.add(scf.IfOp(condition, types, bodies[0], bodies[1])).results


def _is_combined(mask: SSAValue) -> bool:
    """Return whether `mask`, or its negation, is an operand of `loop.and` or `loop.or`."""
    users = [use.operation for use in mask.uses]
    return any(
        op.name in ("loop.and", "loop.or")
        or (op.name == "loop.not" and _is_combined(op.results[0]))
        for op in users
    )
