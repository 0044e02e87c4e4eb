"""Runs PyTorch's own operator samples (OpInfo, float32, CPU) through the backend.

Each entry's verdict is appended to the log, and entries already in the log are not run again.
"""

import argparse
import json
import logging
import sys
import warnings
from collections import Counter
from itertools import starmap
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils._pytree import tree_leaves

from treadle.errors import UnsupportedError
from treadle.pytorch.backend import backend

VERDICTS = {
    "native": "every sample reached the backend as one graph, ran natively and matched eager",
    "fallback": "some op would run in PyTorch",
    "untraced": "PyTorch does not hand some sample to any backend as one graph",
    "wrong": "a result differs from eager's",
    "error": "the backend raised an error",
}
MIN_NATIVE_COUNT = 350


def check_sample(entry: OpInfo, sample: SampleInput) -> tuple[str, str]:
    graphs = []

    def recording_backend(module: torch.fx.GraphModule, examples: list[Any]) -> Any:
        graphs.append(module)
        return backend(module, examples, options={"strict": True})

    def call(x: Any, args: Any, kwargs: Any) -> Any:
        return operator(x, *args, **kwargs)

    def run(function: Any) -> Any:
        copy = sample.transform(lambda x: x.clone() if isinstance(x, torch.Tensor) else x)
        return function(copy.input, copy.args, copy.kwargs)

    def run_compiled(with_backend: Any) -> Any:
        torch.compiler.reset()
        return run(torch.compile(call, backend=with_backend, fullgraph=True, dynamic=False))

    operator = entry.op
    try:
        expected = run(call)
        actual = run_compiled(recording_backend)
    except UnsupportedError as error:
        return ("fallback" if "`strict`" in str(error) else "error"), error.message
    except Exception as error:
        try:
            run_compiled("aot_eager")
        except Exception:
            return "untraced", ""
        return "error", f"{type(error).__name__}: {error}"
    if not graphs:
        return "untraced", ""
    try:
        assert_outputs_close(actual, expected, values=not entry.has_nondeterministic_output)
    except AssertionError as error:
        return "wrong", f"{sample.summary()}: {error}"
    pairs = zip(tree_leaves(actual), tree_leaves(expected), strict=True)
    return "native", "" if all(starmap(has_same_strides, pairs)) else "other strides"


def has_same_strides(actual: Any, expected: Any) -> bool:
    if not isinstance(expected, torch.Tensor) or not expected.numel():
        return True
    strides = zip(actual.stride(), expected.stride(), expected.shape, strict=True)
    return all(a == b or extent == 1 for a, b, extent in strides)


def assert_outputs_close(actual: Any, expected: Any, values: bool) -> None:
    for actual_leaf, expected_leaf in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not isinstance(expected_leaf, torch.Tensor):
            assert actual_leaf == expected_leaf, f"{actual_leaf} is not {expected_leaf}"
            continue
        if not values:
            actual_leaf, expected_leaf = (
                torch.zeros_like(actual_leaf),
                torch.zeros_like(expected_leaf),
            )
        # The tolerances with which PyTorch tests Inductor.
        tolerances = (
            {"atol": 1.5e-5, "rtol": 1.3e-5} if expected_leaf.dtype == torch.float32 else {}
        )
        torch.testing.assert_close(actual_leaf, expected_leaf, equal_nan=True, **tolerances)


def check_entry(entry: OpInfo, limit: int | None) -> dict[str, Any]:
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", torch.float32))
    if limit and len(samples) > limit:
        samples = [samples[(2 * n + 1) * len(samples) // (2 * limit)] for n in range(limit)]
    verdict, detail = "untraced", ""
    for sample in samples:
        verdict, sample_detail = check_sample(entry, sample)
        detail = sample_detail or detail
        if verdict != "native":
            break
    return {"verdict": verdict, "detail": " ".join(detail.split())[:500], "samples": len(samples)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a file of JSON lines, made if it is missing")
    parser.add_argument("names", nargs="*", help="run just these entries, logged or not")
    parser.add_argument(
        "--samples", type=int, help="at most this many of each entry, spread evenly"
    )
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)

    entries = {op.full_name: op for op in op_db if op.supports_dtype(torch.float32, "cpu")}
    if unknown := set(args.names) - set(entries):
        parser.error(f"no entry is called {min(unknown)}")
    lines = args.log.read_text().splitlines() if args.log.exists() else []
    results = {result["name"]: result for result in map(json.loads, lines)}
    for name in args.names or [name for name in entries if name not in results]:
        results[name] = result = {"name": name, **check_entry(entries[name], args.samples)}
        with args.log.open("a") as log:
            print(json.dumps(result), file=log)
        print(name, result["verdict"], result["detail"], flush=True)

    counts = Counter(result["verdict"] for result in results.values())
    print(f"{len(results)} of {len(entries)} entries")
    for verdict, description in VERDICTS.items():
        print(f"{counts[verdict]:5} {verdict}: {description}")
    return int(counts["native"] < MIN_NATIVE_COUNT or counts["wrong"] + counts["error"] > 0)


if __name__ == "__main__":
    sys.exit(main())
