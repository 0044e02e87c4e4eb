"""The cost model of a kernel, in cycles, and the search for its cheapest tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from treadle.dialects.loop.analysis import CACHE_LINE_BYTES
from treadle.passes.stages.spans import Spans
from treadle.runtime.target import Target

type Tile = tuple[int, ...]

_LAUNCH_CYCLES = 150
_FORK_JOIN_CYCLES = 1500
_SERIAL_LIMIT = 10_000
_CYCLES_PER_TILE = 40
_CYCLES_PER_ROW = 6
_NEAR_BYTES_PER_CYCLE = 32
_FAR_BYTES_PER_CYCLE = 10
_RESTART_BYTES = 384
"""The hardware prefetcher's startup cost for a new stream, as an equivalent number of bytes."""
_IMBALANCE = 0.2
"""The expected load imbalance between threads, as a fraction of one tile."""


class Footprint(NamedTuple):
    shape: tuple[int, ...]
    itemsize: int
    spans: Spans

    def get_region(self, tile: Sequence[float]) -> list[float]:
        return [min(s.length(tile), n) for s, n in zip(self.spans, self.shape, strict=True)]


class Member(NamedTuple):
    """A stage of the kernel."""

    footprint: Footprint
    cycles: float
    """For each element."""
    steps: tuple[int, ...]
    """Its register tile."""
    rereads: tuple[tuple[Footprint, int], ...]
    """What it reads again for every step along one of its axes."""


@dataclass(frozen=True)
class Problem:
    grid: tuple[int, ...]
    alignments: tuple[int, ...]
    """Each tile size is a multiple of this, or the whole axis."""
    must_cut: tuple[bool, ...]
    """Axes of symbolic size, which may turn out far larger than their hints."""
    members: tuple[Member, ...]
    kept: tuple[Footprint, ...]
    """What must stay cached from one stage to another."""
    traffic: tuple[Footprint, ...]
    """What comes from, or goes to, memory outside the kernel."""
    target: Target

    def cycles(self, tile: Tile) -> float:
        counts = [
            -(-extent // tile_size) for extent, tile_size in zip(self.grid, tile, strict=True)
        ]
        tiles, cores = math.prod(counts), self.target.cores
        mean = [extent / count for extent, count in zip(self.grid, counts, strict=True)]
        innermost = max((axis for axis, count in enumerate(counts) if count > 1), default=None)
        tile_cycles = _CYCLES_PER_TILE + sum(
            self._estimate_compute_cycles(member, mean) for member in self.members
        )
        kept = sum(_compute_footprint_bytes(footprint, tile) for footprint in self.kept)
        tile_cycles += 2 * kept * self._cycles_per_byte(kept)
        for footprint in self.traffic:
            transfer_cycles = self._estimate_transfer_cycles(footprint, mean)
            stays = not any(c == innermost for span in footprint.spans for c, _ in span.slopes)
            if (
                innermost is not None
                and stays
                and _compute_footprint_bytes(footprint, tile) <= self._l2_share
            ):
                transfer_cycles /= min(counts[innermost], max(tiles / cores, 1))
            tile_cycles += transfer_cycles
        if tiles == 1 or tile_cycles * tiles < _SERIAL_LIMIT:
            return _LAUNCH_CYCLES + tile_cycles * tiles
        largest = math.prod(map(min, tile, self.grid, strict=True)) / math.prod(mean)
        rounds = -(-tiles // cores) + _IMBALANCE + largest - 1
        return _FORK_JOIN_CYCLES + tile_cycles * rounds

    @property
    def _l2_share(self) -> float:
        return self.target.l2_bytes * 0.55

    def _cycles_per_byte(self, size: float) -> float:
        if size <= self.target.l1_bytes * 0.55:
            return 0
        if size <= self._l2_share:
            return 1 / (2 * _NEAR_BYTES_PER_CYCLE)
        # The larger `size` is, the smaller the fraction of it that any cache holds.
        return (1 + math.log2(size / self._l2_share) / 2) / _FAR_BYTES_PER_CYCLE

    def _estimate_compute_cycles(self, member: Member, tile: Sequence[float]) -> float:
        region = member.footprint.get_region(tile)
        cycles = member.cycles * math.prod(region) + _CYCLES_PER_ROW * math.prod(region[:-1])
        for tile_size, step in zip(region, member.steps, strict=True):
            cycles *= max(step / tile_size, 1)
        for footprint, axis in member.rereads:
            if (size := _compute_footprint_bytes(footprint, tile)) > self._l2_share:
                cycles += size * (region[axis] / member.steps[axis] - 1) / _FAR_BYTES_PER_CYCLE
        return cycles

    def _estimate_transfer_cycles(self, footprint: Footprint, tile: Sequence[float]) -> float:
        region, contiguous_bytes = footprint.get_region(tile), float(footprint.itemsize)
        for tile_size, extent in zip(reversed(region), reversed(footprint.shape), strict=True):
            contiguous_bytes *= tile_size
            if tile_size < extent:
                break
        size = math.prod(region) * footprint.itemsize
        is_near = math.prod(footprint.shape) * footprint.itemsize <= self._l2_share / 2
        if is_near:
            return size * (1 + CACHE_LINE_BYTES / contiguous_bytes) / _NEAR_BYTES_PER_CYCLE
        return size * (1 + _RESTART_BYTES / contiguous_bytes) / _FAR_BYTES_PER_CYCLE

    def list_tile_sizes(self, axis: int) -> list[int]:
        """Return tile sizes for `axis` that successively halve the tile count, evenly split."""
        extent, alignment = self.grid[axis], self.alignments[axis]
        steps = -(-extent // alignment)
        counts = {self.target.cores << n for n in range(steps.bit_length())} | {1, 2, 4, steps}
        tile_sizes = {-(-steps // count) * alignment for count in counts}
        return sorted(
            tile_sizes
            if self.must_cut[axis]
            else {min(tile_size, extent) for tile_size in tile_sizes}
        )


def _compute_footprint_bytes(footprint: Footprint, tile: Sequence[float]) -> float:
    return math.prod(footprint.get_region(tile)) * footprint.itemsize


@lru_cache(maxsize=1024)
def find_best_tile(problem: Problem) -> tuple[float, Tile]:
    """Return (cycles, tile) by coordinate descent from both the smallest and the largest tile."""
    tile_sizes = [problem.list_tile_sizes(axis) for axis in range(len(problem.grid))]
    cost_cache: dict[Tile, float] = {}

    def cycles(tile: Tile) -> float:
        if tile not in cost_cache:
            cost_cache[tile] = problem.cycles(tile)
        return cost_cache[tile]

    def descend(tile: Tile) -> Tile:
        while True:
            before = tile
            for axis, options in enumerate(tile_sizes):
                tile = min(((*tile[:axis], n, *tile[axis + 1 :]) for n in options), key=cycles)
            if cycles(tile) >= cycles(before):
                return tile

    starts = [
        tuple(options[0] for options in tile_sizes),
        tuple(options[-1] for options in tile_sizes),
    ]
    best = min(map(descend, starts), key=cycles)
    return cycles(best), best
