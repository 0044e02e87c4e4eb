"""`torch.compile(backend="treadle")` preserves eager semantics."""

import copy
import gc
import os
import subprocess
import sys
import warnings
import weakref

import pytest
import torch
from torch import nn
from torch_checks import assert_matches_eager, assert_same, compile_strictly

import treadle
from treadle.pytorch import native
from treadle.pytorch.assignment import FallbackWarning


@pytest.fixture
def loads(monkeypatch):
    """One entry for each native program that is loaded."""
    keys, load = [], native.load_executable
    monkeypatch.setattr(native, "load_executable", lambda *a: keys.append(a[0]) or load(*a))
    return keys


def test_result_strides_match_eager_for_any_input_layout():
    def function(transposed, strided, repeated, images):
        return (
            transposed * 2,
            strided + repeated,
            images.relu(),
            (transposed + 1).t()[1:],
            strided.clone(),
        )

    images = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    strided = torch.randn(9, 12)[1::2, 3:9]
    assert_matches_eager(
        function, torch.randn(5, 7).t(), strided, torch.randn(6).expand(4, 6), images
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_reflect_and_replicate_padding_accept_negative_widths(dynamic):
    def function(x):
        pad = nn.functional.pad
        return [pad(x, (3, -2, -1, 1), mode) for mode in ("reflect", "replicate")]

    x = torch.randn(2, 6, 9)
    assert_same(compile_strictly(function, dynamic)(x), function(x))


def test_decompositions_do_not_change_the_strides_of_results():
    def function(x, images):
        return x.flip(0), x.roll(1, 0), x.tril(), nn.functional.pad(images, (1, 1, 1, 1), "reflect")

    images = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert_matches_eager(function, torch.randn(5, 7).t(), images)


def test_views_share_memory_as_in_eager():
    def function(x):
        y = x + 1
        return x[1], y, y.t(), y.clone()

    x = torch.zeros(5, 3)[2:]
    row, y, transposed, clone = compile_strictly(function)(x)
    row += 5
    y[0, 1] = 7
    assert (x[1, 0], transposed[1, 0], clone[0, 1]) == (5, 7, 1)
    clone.resize_(100)


def test_large_results_reuse_only_unreferenced_memory():
    compiled_function, x = compile_strictly(lambda x: x + 1), torch.zeros(600, 512)
    address = compiled_function(x).data_ptr()
    array = compiled_function(x).numpy()
    assert array.ctypes.data == address
    row, storage = compiled_function(x)[3], compiled_function(x).untyped_storage()
    compiled_function(x).share_memory_()
    compiled_function(x).resize_(1 << 20)
    with torch.inference_mode():
        compiled_function(x)
    for later in [compiled_function(x + 1) for _ in range(4)]:
        assert not later.is_shared() and not later.is_inference() and later.min() == 2
    assert array.max() == row.max() == torch.empty(0).set_(storage).max() == 1


def test_inputs_and_buffers_are_mutated():
    def function(x, norm):
        x[:, 1:3].mul_(2)
        return norm(x.add_(1))

    x, norm = torch.randn(6, 4), nn.BatchNorm1d(4)
    eager_x, eager_norm = x.clone(), copy.deepcopy(norm)
    compiled_function = compile_strictly(function, freeze=True)
    with torch.no_grad():
        for _ in range(2):
            assert_same(compiled_function(x, norm), function(eager_x, eager_norm))
    assert_same((x, norm.state_dict()), (eager_x, eager_norm.state_dict()))


def test_dynamic_sizes_compile_once(loads):
    def function(x, table, shift):
        steps = (x[1:] - x[:-1]).flatten() / x.shape[1] ** 0.5
        return steps, x[-1] + table[: x.shape[1]] + shift, torch.cat([x, x]).softmax(0).t()

    compiled_function, table = compile_strictly(function, dynamic=True), torch.randn(40)
    for rows, columns, shift in (3, 5, 4), (9, 33, 11), (4, 17, -3):
        x = torch.randn(rows, columns)
        assert_same(compiled_function(x, table, shift), function(x, table, shift))
    assert len(loads) == 1


def test_float_argument_may_change_between_calls():
    compiled_function, x = compile_strictly(lambda x, scale: x * scale), torch.randn(3)
    for scale in 0.5, 0.7, -0.2:
        assert_same(compiled_function(x, scale), x * scale)


def test_unsupported_symbolic_sizes_are_specialized_with_warning():
    compiled_function = compile_strictly(torch.conv1d, dynamic=True)
    x, short, long = torch.randn(2, 3, 20), torch.randn(4, 3, 5), torch.randn(4, 3, 6)
    with pytest.warns(native.SpecializationWarning, match="for each value of the dynamic sizes"):
        assert_same(compiled_function(x, short), torch.conv1d(x, short))
    assert_same(compiled_function(x, long), torch.conv1d(x, long))


def test_backend_accepts_region_name():
    compiled_function = torch.compile(lambda x: x + 1, backend="treadle", name="step")
    assert_same(compiled_function(torch.zeros(3)), torch.ones(3))


def test_graph_breaks_compile_one_program_per_graph(loads):
    def function(x):
        y = x.sin()
        return y * 2 if y.sum() > 0 else y - 1

    compiled_function = compile_strictly(function)
    for x in torch.ones(4), -torch.ones(4):
        assert_same(compiled_function(x), function(x))
    assert len(loads) == 3


def run_fused_adam_step(layer):
    layer.weight.grad = torch.ones_like(layer.weight)
    torch.optim.Adam([layer.weight], lr=0.5, fused=True).step()


UPDATES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "fused optimizer": run_fused_adam_step,
    "write to .data": lambda layer: layer.weight.data.add_(1),
    "new .data": lambda layer: setattr(layer.weight, "data", torch.randn(3, 4)),
    "NumPy alias": lambda layer: layer.weight.detach().numpy().fill(3),
    "state dict": lambda layer: layer.load_state_dict(nn.Linear(4, 3).state_dict()),
}


@torch.no_grad()
def test_weights_are_read_on_every_call_unless_frozen():
    layer, x = nn.Linear(4, 3), torch.randn(2, 4)
    unfrozen, frozen = compile_strictly(layer), compile_strictly(layer, freeze=True)
    exported = treadle.compile(torch.export.export(layer, (x,)))
    first = before = layer(x)
    assert_same((unfrozen(x), frozen(x)), (first, first))
    for name, update in UPDATES.items():
        update(layer)
        assert not torch.equal(layer(x), before), name
        before = layer(x)
        assert_same((unfrozen(x), frozen(x), exported(x)), (before, first, first))


@torch.no_grad()
@pytest.mark.parametrize("freeze", [False, True])
def test_instances_that_share_a_graph_keep_their_own_weights(freeze):
    compiled_function, x = (
        compile_strictly(lambda layer, x: layer(x), freeze=freeze),
        torch.randn(2, 4),
    )
    layers = [nn.Linear(4, 3), nn.Linear(4, 3)]
    for layer in layers * 2:
        assert_same(compiled_function(layer, x), layer(x))
    weight = weakref.ref(layers.pop().weight)
    del layer
    gc.collect()
    assert weight() is None


def test_frozen_eval_model_computes_gradients():
    model, x = nn.Sequential(nn.Linear(4, 3), nn.Dropout()).eval(), torch.randn(2, 4)
    results = compile_strictly(model, freeze=True)(x), model(x)
    assert_same(*results)
    assert_same(*(torch.autograd.grad(y.relu_().sum(), model[0].weight) for y in results))


def apply_unsupported_op(x):
    return torch.lgamma(torch.lgamma(x.t() + 3)[1:] + 2) * x.sum()


def test_unsupported_op_falls_back_with_one_warning(loads):
    compiled_function, x = compile_strictly(apply_unsupported_op, strict=False), torch.rand(3, 4)
    with warnings.catch_warnings(record=True, action="always") as recorded:
        for _ in range(2):
            assert_same(compiled_function(x), apply_unsupported_op(x))
    [warning] = [w for w in recorded if w.category is FallbackWarning]
    assert "aten.lgamma" in str(warning.message)
    assert len(loads) == 3


def test_effectful_op_error_names_wrapped_op():
    with pytest.raises(treadle.UnsupportedError, match=r"aten\._print\.default would run"):
        compile_strictly(lambda x: torch.ops.aten._print("step") or x + 1)(torch.ones(3))


def test_random_numbers_match_eager():
    def function(x):
        return nn.functional.dropout(x.exp()) + torch.rand(8) * torch.randn(8)

    x = torch.randn(8)
    with pytest.warns(FallbackWarning):
        torch.manual_seed(1)
        actual = compile_strictly(function, strict=False)(x)
    torch.manual_seed(1)
    assert_same(actual, function(x))


@torch._dynamo.config.patch(suppress_errors=True)
@pytest.mark.parametrize(
    ("device", "options", "error", "message"),
    [
        ("cpu", {}, treadle.UnsupportedError, r"test_backend.py:\d+.*aten.lgamma"),
        ("meta", {"strict": False}, treadle.UnsupportedError, "on the device 'meta'"),
        ("cpu", {"opt_levl": 1}, treadle.OptionError, "did you mean 'opt_level'"),
        ("cpu", {"freeze": 1}, treadle.OptionError, "True or False"),
    ],
)
def test_errors_propagate_despite_suppress_errors(device, options, error, message):
    with pytest.raises(error, match=message):
        compile_strictly(apply_unsupported_op, **options)(torch.ones(3, 4, device=device))


def test_out_of_range_index_raises_index_error():
    compiled_function = compile_strictly(nn.Embedding(5, 2).requires_grad_(False))
    for index in 5, -1:
        with pytest.raises(IndexError, match="out of bounds"):
            compiled_function(torch.tensor([0, index]))


def test_options_are_forwarded_and_programs_are_cached(monkeypatch, tmp_path):
    def function(x):
        return x.cos() * 3

    x = torch.randn(5)
    compile_strictly(function, dump_dir=tmp_path, verify_each=True)(x)
    assert any("graph.cos" in path.read_text() for path in tmp_path.iterdir())
    compile_strictly(function)(x)
    torch.compiler.reset()
    monkeypatch.setattr(native, "compile_module", pytest.fail)
    assert_matches_eager(function, x)


THREADS_SCRIPT = """
import pathlib, torch
torch.set_num_threads(2)
x = torch.randn(512, 1024)
fast = torch.compile(lambda x: x.softmax(1), backend="treadle", options={"threads": 3})
for count in 2, 1, 4:
    torch.set_num_threads(count)
    torch.testing.assert_close(fast(x), x.softmax(1))
print(*(path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")))
"""


def test_the_entry_point_needs_no_import_and_kernels_use_pytorchs_threads():
    environment = {name: x for name, x in os.environ.items() if not name.endswith("_NUM_THREADS")}
    result = subprocess.run(
        [sys.executable, "-c", THREADS_SCRIPT], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert len(result.stdout.split()) > 1
    assert "treadle" not in result.stdout


def test_op_can_be_assigned_to_torch_backend(loads):
    def function(x):
        return x.exp().t().sin()[1:] + 1

    def run(**options):
        torch._dynamo.reset()
        return torch.compile(function, backend="treadle", options=options)(x)

    x = torch.randn(3, 4)
    assert_same(run(op_backends={"aten.sin.default": "torch"}), function(x))
    assert len(loads) == 2
    assert_same(run(backends=["torch"]), function(x))
    assert len(loads) == 2
    with pytest.raises(treadle.OptionError, match="expected an operator"):
        run(op_backends={"aten.sine.default": "torch"})
    with pytest.raises(treadle.OptionError, match="no node is called 'sine'"):
        run(node_backends={"sine": "torch"})
