"""Under an address-space limit, each failed allocation raises a recoverable MemoryError."""

import resource
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle.dialects.graph import ProgramBuilder
from treadle.dialects.index import var
from treadle.dialects.types import FLOAT32, Spec

MEGA = 1 << 20
b = ProgramBuilder()
x, y = b.input("x", Spec(FLOAT32, (var("n"), 1))), b.input("y", Spec(FLOAT32, (1, 1024)))
outer = treadle.compile(b.finish([("z", b.apply("mul", x, y))]), threads=64)
b = ProgramBuilder()
table = b.apply("mul", b.input("x", Spec(FLOAT32, ())), b.constant(np.arange(4 * MEGA, dtype="f")))
treadle.compile(b.finish([("y", table)]), opt_level=0).save(saved := Path(sys.argv[1]))
load = treadle.load


def compute_outer_product(megabytes):
    return outer(np.full((megabytes * 256, 1), 2, np.float32), np.ones((1, 1024), np.float32))


def limit_address_space(megabytes):
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + megabytes * MEGA, resource.RLIM_INFINITY))


limit_address_space(12)
for attempt in lambda: compute_outer_product(100), lambda: load(saved):
    with pytest.raises(MemoryError):
        attempt()
assert compute_outer_product(4).min() == 2  # Runs on as many threads as the limit allows.
limit_address_space(70)
compute_outer_product(
    60
)  # Its memory is cached for reuse, but must be released for a larger allocation.
limit_address_space(40)
assert compute_outer_product(80).min() == 2
print("done")
