"""`treadle bench`: a model's load time, call latency and time per kernel."""

import argparse
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from treadle.errors import OptionError
from treadle.options import Options
from treadle.runtime.artifact import Array
from treadle.runtime.clocks import KernelTime, time_kernels
from treadle.runtime.executable import Executable
from treadle.runtime.timing import time_calls
from treadle.tools import calls
from treadle.tools.destination import check_destination, list_input_paths

if TYPE_CHECKING:
    from treadle.backends.program import MixedProgram

_MAX_LISTED_KERNELS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    calls.add_arguments(parser)
    parser.add_argument("others", type=Path, nargs="*", metavar="MODEL", help="more of them")
    add_seconds_argument(parser, default=2)
    parser.add_argument(
        "--profile", type=Path, metavar="FILE.json",
        help="time each node on each of --backends, and write that for --times",
    )  # fmt: skip
    parser.add_argument(
        "--tolerance", type=partial(_parse_nonnegative_float, "a relative error"), metavar="T",
        help="with --pass-dir, the error beyond which a graph is wrong (default: 1e-4 in float32)",
    )  # fmt: skip


def add_seconds_argument(parser: argparse.ArgumentParser, default: float) -> None:
    parser.add_argument(
        "--seconds", type=partial(_parse_nonnegative_float, "a number of seconds"), default=default,
        help=f"how long to keep calling (default: {default})",
    )  # fmt: skip


def _parse_nonnegative_float(what: str, text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected {what}, got {text!r}")


def run(args: argparse.Namespace) -> int:
    models = [args.model, *args.others]
    if args.profile:
        _profile_backends(args)
        return 0
    if args.passes:
        Options.from_arguments(args).require_native("a program with pattern passes")
        from treadle.tools.scoring import score  # It imports the compiler.

        score(models, args)
        return 0
    if args.tolerance is not None:
        raise OptionError("--tolerance is for --pass-dir")
    for model in models:
        if args.others:
            print(f"model    {model}")
        _benchmark_model(argparse.Namespace(**vars(args) | {"model": model}))
    return 0


def _profile_backends(args: argparse.Namespace) -> None:
    from treadle.backends.profile import profile_backends  # It imports the compiler.

    options = Options.from_arguments(args)
    if args.others or len(options.preferred) < 2:
        raise OptionError("--profile takes one model, and two or more --backends to compare")
    check_destination(args.profile, list_input_paths(args))
    source, inputs = calls.open_call(args)
    times = profile_backends(source, options, inputs, args.seed, args.seconds)
    times.save(args.profile)
    fastest = Counter(min(row, key=row.__getitem__) for row in times.nodes.values())
    for name, count in fastest.most_common():
        print(f"{name} is fastest on {count} of {len(times.nodes)} nodes")


def _benchmark_model(args: argparse.Namespace) -> None:
    start = time.perf_counter()
    executable, inputs = calls.prepare_call(args)
    if not isinstance(executable, Executable):
        executable(*inputs)  # Partitions are compiled at their first call.
    load_seconds = time.perf_counter() - start
    times = time_calls(partial(executable, *inputs), args.seconds)
    for port, array in zip(executable.signature.inputs, inputs, strict=True):
        print(f"input    {calls.describe_port_value(port, array)}")
    print(f"threads  {executable.threads}")
    print(f"ready    {_format_time(load_seconds)} to compile, or to load from the cache")
    print(f"calls    {len(times)}")
    for name, percentile in ("best", 0), ("median", 50), ("p90", 90):
        print(f"{name:9}{_format_time(float(np.percentile(times, percentile)))}")
    if args.model.suffix.lower() == ".onnx" and find_spec("onnxruntime"):
        print(f"against  {_compare_with_ort(args, executable, inputs, float(np.median(times)))}")
    if isinstance(executable, Executable):
        _print_kernels(time_kernels(executable, inputs, args.seconds / 4))
    else:
        from treadle.backends.profile import time_steps

        _print_kernels(time_steps(executable, inputs, args.seconds / 4))


def _compare_with_ort(
    args: argparse.Namespace,
    executable: Executable | MixedProgram,
    inputs: Sequence[Array],
    latency: float,
) -> str:
    """The runs are not interleaved, because each runtime's threads spin after a call."""
    feed = {x.name: array for x, array in zip(executable.signature.inputs, inputs, strict=True)}
    try:
        ort = import_module("onnxruntime")
        settings = ort.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = executable.threads, 4
        session = ort.InferenceSession(args.model, settings, ["CPUExecutionProvider"])
        baseline = float(np.median(time_calls(partial(session.run, None, feed), args.seconds)))
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        return f"ONNX Runtime cannot run this model: {' '.join(str(error).split())}"
    median = _format_time(baseline)
    return f"ONNX Runtime {ort.__version__}: median {median}, {baseline / latency:.2f} times ours"


def _print_kernels(times: Mapping[str, KernelTime]) -> None:
    kernels = sorted(times.items(), key=lambda item: -item[1].seconds)
    if not (total := sum(kernel.seconds for _, kernel in kernels)):
        return
    rows = [(name, *kernel) for name, kernel in kernels[:_MAX_LISTED_KERNELS]]
    if rest := [kernel for _, kernel in kernels[_MAX_LISTED_KERNELS:]]:
        elapsed, launches = sum(x.seconds for x in rest), sum(x.launches for x in rest)
        rows.append((f"({len(rest)} more)", elapsed, launches))
    print("\n      time  share  launches  kernel")
    for name, elapsed, launches in rows:
        print(f"{_format_time(elapsed):>10} {elapsed / total:6.1%} {launches:9}  {name}")


def _format_time(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.2f} {unit}"
