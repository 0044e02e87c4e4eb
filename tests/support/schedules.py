"""Runs programs natively under any schedule, and compares them with the oracle."""

import platform
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

from guards import run_guarded
from random_programs.draft import compute_module_references

from treadle.comparison import assert_matches
from treadle.dialects.index import variables
from treadle.dialects.loop import StageOp
from treadle.dialects.loop.analysis import collect_reductions
from treadle.dialects.program import (
    get_entry_function,
    get_input_names,
    get_module_functions,
    get_return_op,
    is_public,
)
from treadle.errors import BoundsError
from treadle.lowering.interface import Interface
from treadle.lowering.native import build_artifact, emit_assembly
from treadle.options import Options
from treadle.passes.specialize import specialize
from treadle.pipeline import lower
from treadle.runtime.artifact import Artifact
from treadle.runtime.executable import Executable
from treadle.runtime.target import TARGETS, find_target
from treadle.runtime.toolchain import find_toolchain

LANES = (1, 2, 3, 4, 4, 6, 8, 8, 16)


def check_natively(module, calls, **settings):
    """Consumes the module. `settings` are those of `run_natively`."""
    expected = [compute_expected_outputs(module, inputs) for inputs in calls]
    for runs, reference in zip(run_natively(module, calls, **settings), expected, strict=True):
        assert_expected(runs[0], reference)
        assert_deterministic(runs)


def run_natively(module, calls, *, fix_shapes=False, **settings):
    """Return the outputs of several runs of each call. `settings` are passed to `build`."""
    if fix_shapes:
        inputs = zip(get_input_names(get_entry_function(module)), calls[0], strict=True)
        specialize(module, Options(shapes={name: x.shape for name, x in inputs}))
    artifact = build(module, **settings)
    architecture = find_target(settings.get("machine", "host")).architecture
    runs = run_guarded(artifact, calls, architecture)
    if architecture == platform.machine():
        threaded = Executable.from_artifact(artifact, threads=2)
        for inputs, outcomes in zip(calls, runs, strict=True):
            outcomes.append(_call_executable(threaded, inputs))
    return runs


def assert_expected(outputs, reference):
    if (outputs is None) != (reference is None):
        raise AssertionError("only one of the program and the oracle found a bad index")
    assert_matches(outputs or (), reference or ())


def assert_deterministic(runs):
    if any(_get_shapes_and_bytes(other) != _get_shapes_and_bytes(runs[0]) for other in runs[1:]):
        raise AssertionError("the outputs depend on threads, addresses or leftovers in memory")


def compute_expected_outputs(module, inputs):
    """Return the reference outputs, or None if an index is out of range."""
    try:
        return compute_module_references(module, inputs)
    except BoundsError:
        return None


def _call_executable(executable, inputs):
    try:
        outputs = executable(*[x.copy() for x in inputs])
    except BoundsError:
        return None
    return outputs if isinstance(outputs, tuple) else [outputs]


def _get_shapes_and_bytes(outputs):
    return outputs and [(y.shape, y.tobytes()) for y in outputs]


def build(
    module,
    *,
    target="x86-64-v3",
    machine="host",
    opt_level=2,
    schedule_seed=None,
    cache_divisor=1,
    fp_contract=False,
):
    """Schedule for `target`, and generate code for `machine`.

    `cache_divisor` shrinks the caches, so that small programs are scheduled like large ones.
    """
    base_target = find_target(target)
    caches = {f"l{n}_bytes": getattr(base_target, f"l{n}_bytes") // cache_divisor for n in (1, 2)}
    caches["l3_bytes"] = base_target.l3_bytes // cache_divisor**2
    if not list_module_kernels(module):
        name = f"{target}/{cache_divisor}"
        with mock.patch.dict(TARGETS, {name: replace(base_target, **caches)}):
            lower(
                module, Options(opt_level=opt_level, target=name, fp_contract=fp_contract), "loop"
            )
    if schedule_seed is not None:
        reschedule(module, random.Random(schedule_seed))
    lower(module, Options(opt_level=opt_level, target=machine), "affine")
    if find_target(machine).architecture == platform.machine():
        return build_artifact(module, machine)
    return _cross_build(module, machine)


def _cross_build(module, target):
    machine, interface = find_target(target), Interface.of(module)
    flags = [*machine.clang_flags, f"--target={machine.architecture}-linux-gnu", "-fuse-ld=lld"]
    with tempfile.TemporaryDirectory() as directory:
        (source := Path(directory, "program.s")).write_text(emit_assembly(module, target))
        library = find_toolchain().link_library([source], flags)
    weights = tuple((offset, elements.array) for elements, offset in interface.offsets.items())
    return Artifact(interface.signature, library, weights)


def list_module_kernels(module):
    return [
        function for function in get_module_functions(module).values() if not is_public(function)
    ]


def reschedule(module, rng):
    """Give each kernel a random legal schedule. Multi-result kernels keep their shared grid."""
    for kernel in list_module_kernels(module):
        results = [value.owner for value in get_return_op(kernel).operands]
        if not all(isinstance(result, StageOp) for result in results):
            continue
        for stage in (op for op in kernel.body.ops if isinstance(op, StageOp)):
            stage.update_settings(place=rng.choice(("use", "use", "tile")))
            if len(results) == 1:
                _choose_register_tile(stage, rng)
        for result in results:
            result.update_settings(stream=rng.random() < 0.5)
        if len(results) == 1:
            names = [name for name in results[0].names if name not in results[0].inner_axes]
            tiled_axes = rng.sample(names, rng.randint(0, min(len(names), 2)))
            results[0].update_settings(
                tile=[(x, rng.choice((1, 3, 8, 13, 32))) for x in tiled_axes] or None
            )


def _choose_register_tile(stage, rng):
    reductions = collect_reductions(stage)
    bounding = variables(*[extent for op in reductions for _, extent in op.axes.data])
    vector = rng.choice([stage, stage, stage, *reductions, *reductions, None])
    for domain in (stage, *reductions):
        for setting in ("vectorize", "lanes", "unroll", "collapse", "order", "tile", "prefetch"):
            domain.properties.pop(setting, None)
    stage.update_settings(order=rng.sample(stage.names, len(stage.names)) or None)
    stage.update_settings(lead=8 if reductions else None)
    unrolled = 0
    for domain in (stage, *reductions):
        free_axes = [name for name in domain.names if name not in bounding]
        if domain is vector and (group := _take_adjacent_axes(domain, free_axes, rng)):
            domain.update_settings(vectorize=group, lanes=rng.choice(LANES))
        if (
            not unrolled
            and rng.random() < 0.5
            and (group := _take_adjacent_axes(domain, free_axes, rng))
        ):
            unrolled = rng.choice((2, 3, 4))
            domain.update_settings(
                unroll=[(group[0], unrolled)], collapse=group if group[1:] else None
            )


def _take_adjacent_axes(domain, free_axes, rng):
    if not free_axes:
        return ()
    first = domain.names.index(rng.choice([*free_axes, free_axes[-1]]))
    group = domain.names[first : first + rng.choice((1, 1, 2))]
    group = group if {*group} <= {*free_axes} else group[:1]
    free_axes[:] = [name for name in free_axes if name not in group]
    return group
