"""Each engine turns a case into a call that takes no arguments and returns fresh outputs.

An engine imports its package when it is used, so that a process holds only its own.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np
from case import Arrays, Case, CodeCase
from store import Prepared

Call = Callable[[], Any]
TARGET = "RACE_TARGET"
"""The environment variable that gives the workers Treadle's compilation target."""


class SourceKind(Enum):
    FORMULA = auto()
    MODULE = auto()
    ONNX = auto()
    SYMBOLIC_ONNX = auto()


@dataclass(frozen=True)
class Engine:
    build: Callable[[Any, Arrays], Call]
    reads: SourceKind
    imports: tuple[str, ...]
    """What is loaded before the first call is timed, as names for `pkgutil.resolve_name`."""

    def runs(self, case: Case, prepared: Prepared) -> bool:
        if self.reads is SourceKind.SYMBOLIC_ONNX:
            return bool(prepared.sizes)
        if self.reads is SourceKind.ONNX:
            return prepared.onnx is not None
        return isinstance(case, CodeCase) and (
            self.reads is SourceKind.MODULE or bool(case.formula)
        )

    def source(self, case: Any, prepared: Prepared) -> Any:
        """Return the engine's input (formula, module or ONNX file). Creating it is not timed."""
        if self.reads is SourceKind.MODULE:
            from torch_modules import build_case_module

            return build_case_module(case)
        return case.formula if self.reads is SourceKind.FORMULA else prepared


def numpy(formula: Callable[..., Any], inputs: Arrays) -> Call:
    return partial(formula, np, *inputs)


def eager(module: Any, inputs: Arrays) -> Call:
    import torch

    torch.set_grad_enabled(False)
    return partial(module, *map(torch.from_numpy, inputs))


def inductor(module: Any, inputs: Arrays, freeze: bool = True) -> Call:
    import torch
    from torch._inductor import config

    config.freezing = freeze
    torch.compiler.reset()
    return eager(torch.compile(module, dynamic=False), inputs)


def xla(formula: Callable[..., Any], inputs: Arrays) -> Call:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", any(x.itemsize == 8 for x in inputs))
    compiled = jax.jit(partial(formula, jax.numpy))
    resident = jax.device_put(inputs)
    return lambda: jax.block_until_ready(compiled(*resident))


def onnxruntime(file: Prepared, inputs: Arrays, fix_sizes: bool = False) -> Call:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    if fix_sizes:
        for symbol, size in file.sizes.items():
            options.add_free_dimension_override_by_name(symbol, size)
    session = ort.InferenceSession(file.onnx, options, providers=["CPUExecutionProvider"])
    feed = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return partial(session.run, None, feed)


def openvino(file: Prepared, inputs: Arrays) -> Call:
    import openvino as ov

    core = ov.Core()
    model = core.read_model(file.onnx)
    if model.is_dynamic():  # Treadle specializes on the shapes of a call, so OpenVINO may too.
        model.reshape({index: list(x.shape) for index, x in enumerate(inputs)})
    options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    # Reusing the output buffers is OpenVINO's fastest mode, so it is allowed to.
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def _get_target_options() -> dict[str, str]:
    return {"target": os.environ.get(TARGET, "host")}


def treadle_numpy(formula: Callable[..., Any], inputs: Arrays) -> Call:
    import treadle

    return partial(treadle.jit(partial(formula, np), **_get_target_options()), *inputs)


def treadle_onnx(file: Prepared, inputs: Arrays) -> Call:
    import treadle

    return partial(treadle.compile(file.onnx, **_get_target_options()), *inputs)


def treadle_torch(module: Any, inputs: Arrays, freeze: bool = False) -> Call:
    import torch

    torch.compiler.reset()
    options = {"freeze": freeze, "strict": True, **_get_target_options()}
    return eager(torch.compile(module, backend="treadle", dynamic=False, options=options), inputs)


def treadle_export(module: Any, inputs: Arrays) -> Call:
    import torch

    import treadle

    exported = torch.export.export(module, tuple(map(torch.from_numpy, inputs)))
    return eager(treadle.compile(exported, strict=True, **_get_target_options()), inputs)


_INDUCTOR = ("torch._dynamo", "torch._inductor.compile_fx")
_BACKEND = ("treadle.pytorch.backend",)
BASELINE_ENGINES = {
    "numpy": Engine(numpy, SourceKind.FORMULA, ()),
    "eager": Engine(eager, SourceKind.MODULE, ("torch",)),
    "inductor": Engine(inductor, SourceKind.MODULE, _INDUCTOR),
    "inductor_unfrozen": Engine(partial(inductor, freeze=False), SourceKind.MODULE, _INDUCTOR),
    "xla": Engine(xla, SourceKind.FORMULA, ("jax",)),
    "onnxruntime": Engine(onnxruntime, SourceKind.ONNX, ("onnxruntime",)),
    # Fixed sizes give ONNX Runtime other fusions, not always better ones, so both are timed.
    "onnxruntime_fixed": Engine(
        partial(onnxruntime, fix_sizes=True), SourceKind.SYMBOLIC_ONNX, ("onnxruntime",)
    ),
    "openvino": Engine(openvino, SourceKind.ONNX, ("openvino",)),
}
TREADLE_ENGINES = {
    "treadle_numpy": Engine(treadle_numpy, SourceKind.FORMULA, ("treadle:jit",)),
    "treadle_onnx": Engine(treadle_onnx, SourceKind.ONNX, ("treadle:compile",)),
    "treadle_torch": Engine(treadle_torch, SourceKind.MODULE, _BACKEND),
    "treadle_frozen": Engine(partial(treadle_torch, freeze=True), SourceKind.MODULE, _BACKEND),
    "treadle_export": Engine(treadle_export, SourceKind.MODULE, ("treadle.pytorch.exported",)),
}
ENGINES = BASELINE_ENGINES | TREADLE_ENGINES
