"""Moves a register tile between memory and registers, by shuffles where a gather can be avoided."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from treadle.dialects.index import Index, product, split_linear, substitute, variables
from treadle.dialects.loop import LANE, LoopBuilder, StoreOp
from treadle.dialects.loop.analysis import (
    CACHE_LINE_BYTES,
    MAX_SHUFFLE_STRIDE,
    SHUFFLE_BYTES,
    round_up_lane_count,
    split_lane_offsets,
)
from treadle.dialects.loop.builder import Values
from treadle.dialects.types import INT32, INT64, DType, Shape, flatten, get_dtype, get_lane_count
from treadle.lowering.nests.piecewise import find_contiguous_range
from treadle.lowering.nests.sweep import RegisterTile

_REGISTER_BYTES = (64, 32, 16)


@dataclass(frozen=True)
class Buffer:
    """Flat memory that holds the region of a tensor that starts at `origin`."""

    memory: SSAValue
    origin: Shape
    shape: Shape
    streams: bool = False
    """Whether it starts on a cache line, and whole lines of it should bypass the caches."""
    overread_padding: int = 0
    """How many elements may be read beyond its end."""

    def address(self, index: Sequence[Index]) -> Index:
        return flatten([i - start for i, start in zip(index, self.origin, strict=True)], self.shape)


class _Rows(NamedTuple):
    """Lane `n` is at `base + n * stride`, plus a constant column offset for each point."""

    base: Index
    stride: Index


def _split_address(address: Index) -> tuple[_Rows, int] | None:
    if (linear := split_linear(address, LANE)) is None:
        return None
    stride, first = linear
    column = first if isinstance(first, int) else first.constant
    return _Rows(first - column, stride), column


@dataclass(frozen=True)
class Memory:
    b: LoopBuilder
    buffer: Buffer
    tile: RegisterTile

    @property
    def _group(self) -> int:
        """The size of the square blocks that shuffles transpose cheaply."""
        return min(SHUFFLE_BYTES // get_dtype(self.buffer.memory).itemsize, 4)

    def read(self, addresses: Sequence[Index]) -> list[SSAValue]:
        found: dict[Index, SSAValue] = {}
        for rows, columns in self.strided(addresses).items():
            found |= self._read_columns(rows, columns)
        return [found.get(address) or self._read_one(address) for address in addresses]

    def read_indirect(self, address: Index, loaded: dict[str, SSAValue]) -> SSAValue:
        """Read at an address that also depends on data."""
        lanes = self.tile.lanes
        if not any(map(get_lane_count, loaded.values())):
            if LANE not in variables(address):
                return self._read_scalar(address, [*loaded.values()])
            if (linear := split_linear(address, LANE)) and linear[0] == 1:
                extra = [*loaded.values(), *filter(None, [self.tile.mask])]
                return self.b.load(self.buffer.memory, [linear[1]], extra, lanes)
        terms = []
        for name, value in loaded.items():
            linear = split_linear(address, name)
            assert linear is not None, "an address is linear in a loaded index"
            scale, address = linear
            index, factor = self.b.cast(value, self._index_dtype), self._emit_index(scale)
            terms.append(index if scale == 1 else self.b.apply("mul", index, factor))
        positions = self._emit_index(address)
        for term in terms:
            positions = self.b.apply("add", positions, term)
        return self.b.gather(self.buffer.memory, positions, self.tile.mask)

    @property
    def _index_dtype(self) -> DType:
        size = product(self.buffer.shape)
        return INT32 if isinstance(size, int) and size < 2**30 else INT64

    def _emit_index(self, address: Index) -> SSAValue:
        return self.b.index(address, self._index_dtype, self.tile.lanes)

    def _is_safe(self, address: Index) -> bool:
        size = product(self.buffer.shape) + self.buffer.overread_padding
        return self.tile.ranges.can_prove_in_bounds(address, size)

    def _read_scalar(self, address: Index, loaded: Values = ()) -> SSAValue:
        memory, mask = self.buffer.memory, self.tile.mask
        if mask is None or not self.tile.may_be_empty or (not loaded and self._is_safe(address)):
            return self.b.load(memory, [address], loaded)
        return self.b.branch(
            self.b.any(mask),
            lambda: [self.b.load(memory, [address], loaded)],
            lambda: [self.b.constant(0, get_dtype(memory))],
        )[0]

    def _read_one(self, address: Index) -> SSAValue:
        lanes, memory = self.tile.lanes, self.buffer.memory
        if lanes is None or LANE not in variables(address):
            return self._read_scalar(address)
        mask = self.tile.mask if self.tile.mask and not self._is_safe(address) else None
        if pattern := split_lane_offsets(address, lanes):
            base, offsets = pattern
            first, span = min(offsets), max(offsets) - min(offsets) + 1
            lane_indices = [offset - first for offset in offsets]
            if span <= lanes * MAX_SHUFFLE_STRIDE and (
                mask is None or len({*lane_indices}) == lanes
            ):
                vector = self._read_contiguous(base + first, span, mask, lane_indices)
                return self.b.shuffle(vector, vector, lane_indices)

        def gather() -> Values:
            return [self.b.gather(memory, self._emit_index(address), mask)]

        if self.tile.mask or (contiguous := find_contiguous_range(address, lanes)) is None:
            return gather()[0]
        start, constraint = map(self.tile.ranges.simplify, contiguous)
        return self.b.branch(
            self.b.holds(constraint), lambda: [self.b.load(memory, [start], (), lanes)], gather
        )[0]

    def _read_contiguous(
        self, start: Index, length: int, mask: SSAValue | None = None, offsets: Sequence[int] = ()
    ) -> SSAValue:
        """Load at least `length` consecutive elements: whole registers, where that is safe.

        Lane `n` of `mask` guards the element at offset `offsets[n]`.
        """
        memory = self.buffer.memory
        lengths = [
            round_up_lane_count(length, get_dtype(memory).itemsize, n) for n in _REGISTER_BYTES
        ]
        if mask is None:
            safe = (n for n in lengths if n > length and self._is_safe(start + n - 1))
            return self.b.load(memory, [start], (), next(safe, length))
        padded_length = lengths[0]
        lane_of = {offset: lane for lane, offset in enumerate(offsets)}
        if (sources := [lane_of.get(n, len(offsets)) for n in range(padded_length)]) != [
            *range(len(offsets))
        ]:
            mask = self.b.shuffle(mask, self.b.constant_like(0, mask), sources)
        return self.b.load(memory, [start], [mask], padded_length)

    def strided(self, addresses: Sequence[Index]) -> dict[_Rows, dict[int, Index]]:
        """Group `addresses` by row pattern and column, keeping the groups with several columns."""
        groups: dict[_Rows, dict[int, Index]] = defaultdict(dict)
        for address in addresses if self.tile.lanes and not self.tile.mask else ():
            if (found := _split_address(address)) and found[0].stride not in (0, 1, -1):
                groups[found[0]][found[1]] = address
        return {rows: columns for rows, columns in groups.items() if len(columns) > 1}

    def _read_columns(self, rows: _Rows, columns: dict[int, Index]) -> dict[Index, SSAValue]:
        lanes, group = self.tile.lanes or 1, self._group
        first, last = min(columns), max(columns)
        found: dict[int, SSAValue] = {}
        if isinstance(stride := rows.stride, int) and 1 < stride < MAX_SHUFFLE_STRIDE:
            for column in sorted(columns):
                if column not in found:
                    adjacent = [other for other in columns if 0 <= other - column < stride]
                    span = (lanes - 1) * stride + max(adjacent) - column + 1
                    vector = self._read_contiguous(rows.base + column, span)
                    for other in adjacent:
                        found[other] = self.b.shuffle(
                            vector, vector, range(other - column, span, stride)
                        )
        elif last - first + 1 >= group and lanes % group == 0:
            for column in sorted(columns):
                if column not in found:
                    start = min(column, last + 1 - group)
                    found |= enumerate(self._read_block(rows, start), start)
        return {address: found[column] for column, address in columns.items() if found}

    def _read_block(self, rows: _Rows, column: int) -> Values:
        """Load `_group` adjacent columns from `column` on: a short load per row, then transpose."""
        group = self._group
        starts = [rows.base + rows.stride * row + column for row in range(self.tile.lanes or 1)]
        pieces = [self.b.load(self.buffer.memory, [start], (), group) for start in starts]
        return self._transpose([self.b.join(pieces[row::group]) for row in range(group)])

    def _transpose(self, vectors: Values) -> Values:
        """Transpose each square block of `len(vectors)` adjacent lanes."""
        group, lanes = len(vectors), get_lane_count(vectors[0]) or 1
        half = group // 2
        low = [n - n % group + n % group // 2 + n % 2 * lanes for n in range(lanes)]
        for _ in range(half.bit_length()):
            vectors = [
                self.b.shuffle(vectors[n], vectors[n + half], [offset + side for offset in low])
                for n in range(half)
                for side in (0, half)
            ]
        return vectors

    def write(self, addresses: Sequence[Index], values: Values) -> None:
        lanes = self.tile.lanes
        pending = {
            x: self.b.splat(value, lanes) for x, value in zip(addresses, values, strict=True)
        }
        for rows, columns in self.strided(addresses).items():
            first, count = min(columns), len(columns)
            if sorted(columns) != list(range(first, first + count)):
                continue
            vectors = [pending[columns[first + n]] for n in range(count)]
            for n in range(self._write_columns(rows._replace(base=rows.base + first), vectors)):
                del pending[columns[first + n]]
        for address, value in pending.items():
            self._write_one(address, value)

    def _write_columns(self, rows: _Rows, vectors: Values) -> int:
        """Store `vectors` as adjacent columns, and return the number of columns stored."""
        lanes, group, memory = self.tile.lanes or 1, self._group, self.buffer.memory
        if rows.stride == len(vectors) <= MAX_SHUFFLE_STRIDE:
            joined = self.b.join(vectors)
            permutation = [n * lanes + lane for lane in range(lanes) for n in range(len(vectors))]
            self.b.store(self.b.shuffle(joined, joined, permutation), memory, rows.base)
            return len(vectors)
        count = 0 if lanes % group else len(vectors) // group * group
        blocks = [self._transpose(vectors[n : n + group]) for n in range(0, count, group)]
        for row in range(lanes):
            for n, block in enumerate(blocks):
                vector, start = block[row % group], row - row % group
                piece = self.b.shuffle(vector, vector, range(start, start + group))
                self.b.store(piece, memory, rows.base + rows.stride * row + n * group)
        return count

    def _write_one(self, address: Index, value: SSAValue) -> None:
        lanes, mask, memory = self.tile.lanes, self.tile.mask, self.buffer.memory
        linear = split_linear(address, LANE)
        if linear and linear[0] == 1 and self._is_nontemporal(linear[1]):
            self.b.emit(StoreOp, [value, memory], index=linear[1:], stream=True)
            return
        if linear and (linear[0] == 1 or lanes in (None, 1)):
            self.b.store(value, memory, linear[1], [mask] if mask else [])
            return
        for lane in range(lanes or 0):
            self._write_lane(
                self.tile.ranges.simplify(substitute(address, {LANE: lane})), value, lane
            )

    def _is_nontemporal(self, position: Index) -> bool:
        if not self.buffer.streams or self.tile.mask or not self.tile.lanes:
            return False
        line = CACHE_LINE_BYTES // get_dtype(self.buffer.memory).itemsize
        return self.tile.lanes % line == 0 and position % line == 0

    def _write_lane(self, address: Index, vector: SSAValue, lane: int) -> None:
        def store() -> Values:
            self.b.store(self.b.extract(vector, lane), self.buffer.memory, address)
            return ()

        if self.tile.mask:
            self.b.branch(self.b.extract(self.tile.mask, lane), store, tuple)
        else:
            store()
