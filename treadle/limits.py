"""Limits on program size. Each is far above real use, and rejects oversized input early."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from treadle.errors import UnsupportedError


class BeyondLimitError(UnsupportedError):
    pass


class Limit(NamedTuple):
    most: int
    counted: str

    def check(self, amount: int) -> None:
        """Raise BeyondLimitError if `amount` exceeds the limit. Callers attach the location."""
        if amount > self.most:
            amount_text = amount if amount < 2**128 else f"over 2^{amount.bit_length() - 1}"
            raise BeyondLimitError(
                f"{amount_text} is beyond the limit of {self.most} {self.counted}"
            )


RANK = Limit(64, "axes in a tensor")
TENSOR_BYTES = Limit(2**48, "bytes in a tensor")
FILLED_BYTES = Limit(2**30, "bytes in a constant that is filled in while compiling")
NESTING = Limit(64, "bodies inside one another")
IMPORTED_NODES = Limit(2**20, "ONNX nodes, counting each time that a body is imported")
PARTS = Limit(2**14, "parts, taps or phases that one operator is split into")
NESTED_REDUCTIONS = Limit(16, "reductions inside one another")
LANES = Limit(4096, "lanes in a vector")
UNROLLED_STEPS = Limit(1024, "steps unrolled together")
REGISTER_TILE = Limit(2**15, "elements in a register tile")
INDEX_NUMBER = Limit(2**63 - 1, "for the magnitude of a size, an index or a setting")
INDEX_TERMS = Limit(1024, "terms in an index expression")
INDEX_DEPTH = Limit(64, "products, divisions, minima or maxima inside one another")
INDEX_LENGTH = Limit(2**16, "characters in one division, minimum or maximum")


def check_tensor(shape: Sequence[object], itemsize: int) -> None:
    """Symbolic and zero dimensions count as 1, since the other axes still have strides."""
    RANK.check(len(shape))
    TENSOR_BYTES.check(math.prod(n for n in shape if isinstance(n, int) and n > 0) * itemsize)
