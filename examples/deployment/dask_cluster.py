"""Compiles a model once, and runs it over the blocks of a Dask array on a local cluster."""

from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import treadle


def classify(rows, program):
    _, classes = program(rows)
    return classes


if __name__ == "__main__":
    # The workers already share the cores among them.
    program = treadle.compile(Path(__file__).parents[1] / "mlp.mlir", threads=1)
    rows = np.random.default_rng(0).standard_normal((100_000, 4), np.float32)
    blocks = da.from_array(rows, chunks=(25_000, 4))
    lazy = blocks.map_blocks(classify, program, drop_axis=1, dtype=np.int64)

    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        classes = lazy.compute()
    print("rows in each class:", np.bincount(classes))
    print("same as in one process:", np.array_equal(classes, classify(rows, program)))
