"""Input values for which eager mode raises an error."""

import pytest
import torch
from torch.nn import functional
from torch_checks import assert_same, compile_strictly


def divide_integers(x, first, second, count):
    return x // first, x.fmod(second), x % count


@pytest.mark.parametrize("dynamic", [False, True])
def test_integer_division_by_zero_raises(dynamic):
    compiled_function, x = compile_strictly(divide_integers, dynamic), torch.arange(1, 5)
    assert_same(compiled_function(x, -x, x + 1, 3), divide_integers(x, -x, x + 1, 3))
    for invalid in (x - 1, x + 1, 3), (-x, x - 4, 3), (-x, x + 1, 0):
        with pytest.raises(RuntimeError, match=r"test_faults.py:10:.*ZeroDivisionError"):
            compiled_function(x, *invalid)


def test_constant_divisor_is_not_checked(tmp_path):
    compile_strictly(lambda x: x // 3, dump_dir=tmp_path)(torch.arange(4))
    dumps = "".join(path.read_text() for path in tmp_path.iterdir())
    assert "graph.floor_div" in dumps and "failed check" not in dumps


def test_negative_indices_and_invalid_probabilities_raise():
    def function(x, added, copied, filled):
        written = x.index_add(0, added, x, alpha=2).index_copy(0, copied, x)
        return written.index_fill(0, filled, 9), functional.binary_cross_entropy(x, x.flip(0))

    compiled_function, x = compile_strictly(function), torch.tensor([0.0, 0.25, 1.0])
    valid, negative = torch.tensor([2, 0, 1]), torch.tensor([0, -2, 0])
    assert_same(
        compiled_function(x, valid, valid + 0, negative), function(x, valid, valid, negative)
    )
    for error, indices in (RuntimeError, (negative, valid)), (IndexError, (valid, negative)):
        with pytest.raises(error, match="index -2 is out of bounds"):
            compiled_function(x, *indices, valid + 0)
    with pytest.raises(RuntimeError, match="input should be between 0 and 1"):
        compiled_function(x * 2, valid, valid + 0, negative)


def test_bfloat16_nanmedian_and_remainder_match_eager():
    def function(x):
        return x.nanmedian(), x % 0.3

    x = torch.tensor([2, torch.nan, -0.3, 1, torch.nan], dtype=torch.bfloat16)
    assert_same(compile_strictly(function, verify_each=True)(x), function(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_zero_tensors_are_accepted_and_freed_storage_is_rejected(dynamic):
    compiled_function, x = (
        compile_strictly(lambda x: x.cos() * 2, dynamic),
        torch.ones(8, requires_grad=True),
    )
    compiled_function(x).sgn().sum().backward()
    assert_same(x.grad, torch.zeros(8))
    (zeros,) = torch.autograd.grad(x.sgn().sum(), x)
    assert zeros.data_ptr() == 0
    assert_same(compiled_function(zeros), torch.full([8], 2.0))
    compiled_function(freed := torch.ones(8))
    freed.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="memory freed"):
        compiled_function(freed)
