"""Compiles a program while recording the passes, times its kernels, and reports on both."""

from collections.abc import Callable, Sequence

from treadle.explain.limits import Machine
from treadle.explain.recorder import Recorder
from treadle.explain.report import Report, describe_target, rate_kernel
from treadle.options import Options
from treadle.passes.instruments import WatchedOptions
from treadle.passes.progress import report_progress, show_progress
from treadle.passes.remarks import use_remark_listener
from treadle.runtime.arguments import bind_named_shapes, prepare_arguments
from treadle.runtime.clocks import time_kernels
from treadle.runtime.executable import Executable

__all__ = ["Report", "explain"]

Prepare = Callable[[Options], tuple[Executable, Sequence[object]]]
"""Compiles with the options given, and returns the program with the inputs to time it on."""


def explain(
    title: str,
    options: Options,
    prepare: Prepare,
    seconds: float = 1.0,
    machine: Machine | None = None,
) -> Report:
    """`machine`, if given, supplies roofline limits that are already measured."""
    recorder = Recorder()
    with show_progress(not (options.is_instrumented or options.report_matches)):
        with use_remark_listener(recorder.collect_remark):
            executable, inputs = prepare(WatchedOptions(**vars(options), watch=recorder.watch))
        report_progress("timing the kernels")
        ports = executable.signature.inputs
        arrays = prepare_arguments(ports, inputs, {})
        times = time_kernels(executable, arrays, seconds)
        shapes = {port.name: array.shape for port, array in zip(ports, arrays, strict=True)}
        bound_sizes, plan = bind_named_shapes(ports, shapes), recorder.plan
        sizes = plan.hints
        sizes.update(bound_sizes)
        machine = machine or Machine(options.target, executable.threads)
        kernels = [
            rate_kernel(name, summary, times.get(name), sizes, machine)
            for name, summary in recorder.kernels.items()
        ]
    return Report(
        title=title,
        target=describe_target(options.target),
        threads=executable.threads,
        inputs=[f"{port.name}: {port.dtype}{list(shapes[port.name])}" for port in ports],
        sizes=bound_sizes,
        kernels=sorted(kernels, key=lambda kernel: -kernel.seconds),
        steps=plan.steps,
        nodes=recorder.sources.nodes,
        remarks=list(recorder.remarks),
        buffers=[buffer.at(sizes) for buffer in plan.buffers],
        weight_bytes=executable.weights.nbytes,
        passes=recorder.passes,
    )
