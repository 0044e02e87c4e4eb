"""Write a case's inputs, ONNX file and reference outputs into its cache directory."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx_files
from accuracy import as_arrays, rms_error
from case import Arrays, Case, CodeCase, FileCase
from store import Prepared


def prepare(case: Case, directory: Path) -> Prepared:
    sizes: dict[str, int] = {}
    peer_errors = None
    path: Path | None
    if isinstance(case, FileCase):
        path = onnx_files.fetch(case.source)
        model = onnx.load(path, load_external_data=False)
        sizes = onnx_files.resolve_symbol_sizes(model, case.shapes)
        inputs = onnx_files.draw_inputs(model, case)
        reference = onnx_files.run(path, inputs)
        if case.float_source:
            quantized = reference
            reference = onnx_files.run(onnx_files.fetch(case.float_source), inputs)
            peer_errors = [rms_error(*pair) for pair in zip(quantized, reference, strict=True)]
        directory.mkdir(parents=True, exist_ok=True)
    else:
        inputs = case.inputs()
        directory.mkdir(parents=True, exist_ok=True)
        path, reference = _export_case(case, inputs, directory / "model.onnx")
    flops, weights = onnx_files.count_work(path, inputs) if path else (0, 0)
    traffic = weights + sum(x.nbytes for x in (*inputs, *reference))
    prepared = Prepared(str(directory), path and str(path), sizes, peer_errors, flops, traffic)
    prepared.save(inputs, reference)
    return prepared


def _export_case(case: CodeCase, inputs: Arrays, path: Path) -> tuple[Path | None, Arrays]:
    """Return the ONNX path, and the outputs computed in float64 but cast to their own dtypes."""
    import torch
    from torch_modules import build_case_module

    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    module, tensors = build_case_module(case), tuple(map(torch.from_numpy, inputs))
    exported: Path | None = path
    # It warns of each torchvision operator that it cannot register.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            torch.onnx.export(module, tensors, path, opset_version=21, verbose=False)
        onnx.checker.check_model(path, full_check=True)
    except torch.onnx.OnnxExporterError, onnx.shape_inference.InferenceError:
        print(f"{case.name}: does not export to valid ONNX", flush=True)
        exported = None
    if case.formula:
        plain, exact = case.formula(np, *inputs), case.formula(np, *wide)
    else:
        plain, exact = module(*tensors), module.double()(*map(torch.from_numpy, wide))
    pairs = zip(as_arrays(exact), as_arrays(plain), strict=True)
    return exported, [x.astype(like.dtype) for x, like in pairs]
