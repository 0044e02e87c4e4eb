"""The pass pipeline: which passes run, in what order, and from which -O level."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

from xdsl.dialects.builtin import ModuleOp

from treadle.dialects.context import create_context
from treadle.dialects.printing import compute_ir_fingerprint
from treadle.dialects.program import get_entry_function, walk_tensor_ops
from treadle.dialects.types import has_shape
from treadle.errors import OptionError
from treadle.options import Options
from treadle.passes.collector import pause_garbage_collector
from treadle.passes.entry import is_converted, is_outlined, select_entry
from treadle.passes.input_ports import compute_input_limits
from treadle.passes.instruments import attach_instruments
from treadle.passes.manager import PassManager, Step, UserPass, exclude_passes, flatten_passes
from treadle.passes.pipeline_syntax import make_unknown_pass_error
from treadle.passes.progress import report_progress, show_progress
from treadle.passes.remarks import use_remark_listener
from treadle.passes.seeding import Inputs
from treadle.patterns.reports import report_pattern_matches
from treadle.runtime.artifact import Artifact
from treadle.runtime.cache import cached_artifact

type Level = Literal["graph", "loop", "nests", "affine"]
LEVELS: tuple[Level, ...] = get_args(Level.__value__)
_RUNNABLE_DIALECTS = ("func", "graph", "loop")


class Planned(NamedTuple):
    step: Step
    opt_level: int = 0
    """The lowest -O level that runs it. At 0 it is mandatory: no program compiles without it."""
    needs_fp_contract: bool = False
    """Whether it changes floating-point rounding, so that the user must opt in."""

    def is_enabled(self, options: Options) -> bool:
        is_allowed = options.fp_contract or not self.needs_fp_contract
        return is_allowed and self.opt_level <= options.opt_level


# Each level imports its own passes, so that levels that do not run cost no import time.


def _list_graph_passes(target: str) -> Iterator[Planned]:
    """Simplify the graph, and legalize it to the primitives that `target` supports."""
    from treadle.lowering.linalg_to_loop import ConvertLinalgToLoopPass
    from treadle.passes.graph.cse import GraphCsePass
    from treadle.passes.graph.fold_scales import FoldScalesPass
    from treadle.passes.graph.form_dots import FormDotsPass
    from treadle.passes.graph.form_fma import FormFmaPass
    from treadle.passes.graph.fuse_opaque import FuseOpaquePass
    from treadle.passes.graph.hoist import HoistTensorsPass
    from treadle.passes.graph.infer_shapes import InferShapesPass
    from treadle.passes.graph.legalize import LegalizePass
    from treadle.passes.graph.merge_steps import MergeStepsPass
    from treadle.passes.graph.range_check import RangeCheckPass
    from treadle.passes.graph.simplify import SimplifyGraphPass
    from treadle.passes.graph.winograd import WinogradPass

    yield Planned(ConvertLinalgToLoopPass())
    yield Planned(InferShapesPass())
    # The user's pattern passes run here, before the graph is simplified.
    yield Planned(SimplifyGraphPass(), 1)
    yield Planned(FoldScalesPass(), 2, needs_fp_contract=True)
    yield Planned(WinogradPass(), 2)
    yield Planned(LegalizePass(target))
    yield Planned(SimplifyGraphPass(), 1)
    yield Planned(RangeCheckPass(), 1)
    yield Planned(FormDotsPass(target), 2)
    yield Planned(GraphCsePass(), 1)
    yield Planned(FuseOpaquePass(), 1)
    yield Planned(FormFmaPass(), 1, needs_fp_contract=True)
    yield Planned(HoistTensorsPass(), 1)
    yield Planned(MergeStepsPass(), 2)


def _list_loop_passes(target: str) -> Iterator[Planned]:
    """Convert ops to stages, schedule them, and group them into kernels."""
    from treadle.lowering.graph_to_loop import ConvertGraphToLoopPass
    from treadle.lowering.reuse_buffers import ReuseBuffersPass
    from treadle.passes.graph.hoist import HoistTensorsPass
    from treadle.passes.stages.fold_constants import FoldConstantStagesPass
    from treadle.passes.stages.fuse import FuseStagesPass
    from treadle.passes.stages.inline import InlineStagesPass
    from treadle.passes.stages.layouts import ChooseLayoutsPass
    from treadle.passes.stages.narrow_weights import NarrowWeightsPass
    from treadle.passes.stages.pack import PackOperandsPass
    from treadle.passes.stages.reductions import FactorReductionsPass, ReshapeReductionsPass
    from treadle.passes.stages.skip_masked import SkipMaskedPass
    from treadle.passes.stages.tie_weights import TieWeightsPass
    from treadle.passes.stages.vectorize import VectorizeStagesPass

    yield Planned(ConvertGraphToLoopPass())
    yield Planned(InlineStagesPass(target), 1)
    yield Planned(ReshapeReductionsPass(), 1)
    yield Planned(ChooseLayoutsPass(target), 2)
    yield Planned(FactorReductionsPass(), 2)
    yield Planned(VectorizeStagesPass(target), 1)
    yield Planned(SkipMaskedPass(target), 2)
    yield Planned(NarrowWeightsPass(), 2)
    yield Planned(PackOperandsPass(target), 2)
    yield Planned(FoldConstantStagesPass(), 2)
    yield Planned(TieWeightsPass(), 2)
    yield Planned(HoistTensorsPass(), 2)
    yield Planned(FuseStagesPass(target))
    yield Planned(ReuseBuffersPass(), 1)


def _list_nest_passes(target: str) -> Iterator[Planned]:
    """Lower each kernel to explicit loops over vectors, and simplify those loops."""
    from treadle.lowering.nests.build import BuildLoopNestsPass
    from treadle.lowering.opaque.kernels import BuildOpaqueKernelsPass
    from treadle.passes import nests

    yield Planned(BuildLoopNestsPass())
    yield Planned(BuildOpaqueKernelsPass(target))
    yield Planned(nests.RemoveUnitLoopsPass(), 1)
    yield Planned(nests.UnrollLoopsPass(), 2)
    yield Planned(nests.FoldIfsPass(), 1)
    yield Planned(nests.SimplifyIndicesPass(), 1)
    yield Planned(nests.FuseIfsPass(), 2)
    yield Planned(nests.HoistInvariantsPass(), 1)
    yield Planned(nests.RemoveDeadValuesPass(), 1)


def _list_affine_passes(target: str) -> Iterator[Planned]:
    """Assign buffer offsets and convert to the upstream dialects that `mlir-opt` accepts."""
    from treadle.lowering.loop_to_affine import ConvertLoopToAffinePass
    from treadle.lowering.math.expand import ExpandMathPass
    from treadle.passes.plan_memory import PlanMemoryPass

    yield Planned(ExpandMathPass(target))
    yield Planned(PlanMemoryPass())
    yield Planned(ConvertLoopToAffinePass(target))


_PLANS = dict(
    zip(
        LEVELS,
        (_list_graph_passes, _list_loop_passes, _list_nest_passes, _list_affine_passes),
        strict=True,
    )
)


def pipeline(options: Options, first: Level = "graph", last: Level = "affine") -> list[Step]:
    """Return the steps that `options` select, for the levels `first` through `last`."""
    levels = LEVELS[LEVELS.index(first) : LEVELS.index(last) + 1]
    plan = [planned for level in levels for planned in _PLANS[level](options.target)]
    steps = [planned.step for planned in plan if planned.is_enabled(options)]
    if options.passes and first == "graph":
        from treadle.patterns.apply import load_passes

        index = 1 + [step.name for step in flatten_passes(steps)].index("infer-shapes")
        steps[index:index] = load_passes(options.passes)
    return exclude_passes(steps, options.disable)


def compile_module(module: ModuleOp, options: Options, inputs: Inputs | None = None) -> Artifact:
    """Consumes `module`. `verify_each` runs it on `inputs`, with random values for the rest."""
    from treadle.lowering.native import build_artifact

    if options.passes and not options.is_instrumented:
        return _compile_rewritten(module, options)
    with pause_garbage_collector(), show_progress(not options.is_instrumented):
        limits = _lower(module, options, "affine", inputs)
        report_progress("generating machine code")
        artifact = build_artifact(module, options.target)
    ports = tuple(replace(port, limits=limits.get(port.name)) for port in artifact.signature.inputs)
    return replace(artifact, signature=replace(artifact.signature, inputs=ports))


def _compile_rewritten(module: ModuleOp, options: Options) -> Artifact:
    """A pass file may read anything, so it always runs: the cache is keyed by its result."""
    from treadle.patterns.files import find_pass_files

    with pause_garbage_collector():
        manager, steps = _create_manager_and_steps(module, options, "graph")
        run_passes(manager, steps[: _count_through_user_passes(steps)], options)
    user_passes = [file.stem for file in find_pass_files(options.passes)]
    remaining_options = replace(
        options, passes=(), disable=tuple(n for n in options.disable if n not in user_passes)
    )
    key = [compute_ir_fingerprint(module), remaining_options.cache_key]
    return cached_artifact(key, lambda: compile_module(module, remaining_options))


def lower(module: ModuleOp, options: Options, level: Level, inputs: Inputs | None = None) -> None:
    """Lower `module` in place, through the last pass of `level`."""
    with pause_garbage_collector():
        _lower(module, options, level, inputs)


def _lower(
    module: ModuleOp, options: Options, level: Level, inputs: Inputs | None
) -> Mapping[str, tuple[int, int]]:
    """Return the input limits, which cannot be recovered from the lower levels."""
    manager, steps = _create_manager_and_steps(module, options, level)
    limits = compute_input_limits(get_entry_function(module))
    run_passes(manager, steps, options, inputs)
    return limits


def _create_manager_and_steps(
    module: ModuleOp, options: Options, last: Level
) -> tuple[PassManager, list[Step]]:
    _check_pass_names(options)
    manager = PassManager(create_context(), module)
    entry = select_entry(module, options.entry)
    manager.accept_changes()
    if not is_outlined(entry):
        return manager, pipeline(options, "graph", last)
    # The input has no graph ops, but the user's passes must still run to report that.
    user_passes = [step for step in flatten_passes(pipeline(options)) if isinstance(step, UserPass)]
    return manager, [*user_passes, *pipeline(options, "nests", last)]


def run_passes(
    manager: PassManager, steps: Sequence[Step], options: Options, inputs: Inputs | None = None
) -> None:
    """Run `steps` under the instruments that `options` ask for."""
    with attach_instruments(manager, options):
        validator = None
        if options.verify_each:
            from treadle.passes.validation import Validator

            validator = Validator(
                manager.module, options, inputs, make_runnable, _compile_for_validation
            )
            manager.instruments.append(validator)
        count = _count_through_user_passes(steps)
        with report_pattern_matches(printed=options.report_matches, required=options.require_match):
            manager.run(steps[:count])
        manager.run(steps[count:])
        if validator:
            validator.finish()


def _count_through_user_passes(steps: Sequence[Step]) -> int:
    has_user_pass = [
        any(isinstance(inner, UserPass) for inner in flatten_passes([step])) for step in steps
    ]
    return max((n for n, is_user_step in enumerate(has_user_pass, 1) if is_user_step), default=0)


def make_runnable(module: ModuleOp) -> None:
    """Apply the mandatory passes up to shape inference, without which nothing can be evaluated."""
    if is_converted(module):
        return
    entry = get_entry_function(module)
    ops = list(walk_tensor_ops(entry.body.block))
    tensors = [*entry.args, *(result for op in ops for result in op.results)]
    runnable = all(op.dialect_name() in _RUNNABLE_DIALECTS for op in ops)
    if runnable and all(map(has_shape, tensors)):
        return
    for step in flatten_passes(pipeline(Options(opt_level=0), last="graph")):
        step.apply(create_context(), module)
        if step.name == "infer-shapes":
            return


def _compile_for_validation(module: ModuleOp, done: Collection[str]) -> Artifact:
    """Compile loop nests for the host, with only the mandatory passes that are not in `done`."""
    from treadle.lowering.native import build_artifact

    with use_remark_listener(None):
        steps = pipeline(Options(opt_level=0, disable=tuple(done)), first="nests")
        PassManager(create_context(), module).run(steps)
    return build_artifact(module, "host")


def _check_pass_names(options: Options) -> None:
    if not (options.disable or options.print_after):
        return
    known, mandatory = (
        [step.name for step in flatten_passes(pipeline(settings))]
        for settings in (Options(passes=options.passes, fp_contract=True), Options(opt_level=0))
    )
    for name in (*options.disable, *options.print_after):
        if name not in known:
            raise make_unknown_pass_error(name, known)
    for name in options.disable:
        if name in mandatory:
            raise OptionError(f"{name} cannot be disabled: no program compiles without it")
