#!/usr/bin/env python3
"""Time Treadle beside its peers on the same work, in one run.

Each engine lives in a process of its own, suspended while another is timed, so that no
spinning thread pool steals a core. Engines take turns for several rounds; an engine's time
is its best round's median. A result that differs from the reference does not count.
"""

import argparse
import json
import os
import re
import signal
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import report
import store
from case import BenchmarkError, Case, Shape
from catalog import Catalog, create_file_cases, is_file, warm_up
from engines import ENGINES, TARGET
from measure import BenchmarkRunner, add_cold_compiles, add_memory
from worker import Host, Worker, WorkerError

from treadle.errors import TreadleError

THREAD_VARIABLES = ("TREADLE", "OMP", "MKL", "OPENBLAS")
AVX2_ONLY = {
    TARGET: "x86-64-v3",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def parse_named_shape(text: str) -> tuple[str, Shape]:
    if not (match := re.fullmatch(r"(.+)=(\d+(?:x\d+)*)", text)):
        raise argparse.ArgumentTypeError(f"expected a form like name=1x128, not {text}")
    return match[1], tuple(map(int, match[2].split("x")))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse_engine_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := set(names) - ENGINES.keys():
        raise argparse.ArgumentTypeError(f"no {min(unknown)!r} among {', '.join(ENGINES)}")
    return names


def parse_existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text}: no such file")
    return Path(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("select", nargs="*", help="suites, cases, .onnx files or hf://owner/repository/path")
    add("--engines", type=parse_engine_names, default=list(ENGINES), help=",".join(ENGINES))
    add("--rounds", type=positive, default=3, help="turns for each engine (default: 3)")
    add("--threads", type=positive, help="confine every engine to this many cores")
    add("--avx2", action="store_true", help="keep every engine that can be told so to AVX2")
    add(
        "--shape",
        type=parse_named_shape,
        action="append",
        default=[],
        help="a file's input: ids=1x128",
    )
    add("--float-model", help="the float model that a quantized file is checked against")
    add(
        "--cases",
        type=parse_existing_file,
        action="append",
        default=[],
        help="a .py file of more cases",
    )
    add("--cold", action="store_true", help="also time compiles with empty caches")
    add("--memory", action="store_true", help="also measure peak resident memory")
    add("--prepare", action="store_true", help="only fill the cache of ONNX files and references")
    add("--markdown", action="store_true", help="end with the figures as Markdown tables")
    add("--json", type=Path, help="write every figure here")
    return parser.parse_intermixed_args()


def set_environment(threads: int | None) -> None:
    """The workers inherit both the variables and the cores."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ[name] = "1"
    if threads:
        cores = sorted(os.sched_getaffinity(0))
        if threads > len(cores):
            raise BenchmarkError(
                f"--threads {threads} is more than the {len(cores)} cores available"
            )
        os.sched_setaffinity(0, cores[:threads])
        os.environ.update({f"{prefix}_NUM_THREADS": str(threads) for prefix in THREAD_VARIABLES})


def prepare_all(catalog: Catalog, cases: list[Case]) -> dict[str, store.Prepared]:
    prepared = {}
    with Worker(catalog) as worker:
        for case in cases:
            directory = store.compute_case_directory(case)
            try:
                prepared[case.name] = store.find(directory) or worker.ask(
                    Host.prepare, case.name, directory
                )
            except WorkerError as error:
                raise BenchmarkError(f"cannot prepare {case.name}: {error}") from None
    return prepared


def main(args: argparse.Namespace) -> None:
    set_environment(args.threads)
    if args.avx2:
        os.environ.update(AVX2_ONLY)
    files = create_file_cases(
        list(filter(is_file, args.select)), dict(args.shape), args.float_model
    )
    catalog = Catalog(tuple(args.cases), files)
    selected = catalog.select([word for word in args.select if not is_file(word)])
    prepared = prepare_all(catalog, [*selected, warm_up] if args.cold else selected)
    if args.prepare:
        for name, found in prepared.items():
            print(f"{name}: {found.onnx or found.folder}")
        return

    rows = []
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(Worker(catalog)) for engine in args.engines}
        race = BenchmarkRunner(workers, args.rounds)
        for case in selected:
            row = race.run(case, prepared[case.name])
            if args.cold:
                add_cold_compiles(row, catalog, prepared[case.name], prepared[warm_up.name])
            if args.memory:
                add_memory(row, catalog, prepared[case.name])
            print("\n".join(report.lines(row)), flush=True)
            rows.append(row)
    if args.markdown:
        print(f"\n{report.markdown(rows)}")
    else:
        sys.stdout.writelines(f"{line}\n" for line in report.summary(rows))
    if args.json:
        args.json.write_text(json.dumps({row.name: asdict(row) for row in rows}, indent=1))


if __name__ == "__main__":
    # Unwind on SIGTERM too, or the suspended workers would be orphaned.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        main(parse_arguments())
    except (BenchmarkError, TreadleError, OSError) as error:
        sys.exit(f"error: {error}")
