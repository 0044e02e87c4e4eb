"""A real model, in opset 11 with a symbolic batch and length."""

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download
from onnx_models import assert_same, run_in_onnx_runtime
from onnx_text import spy_on_compiles

import treadle


def test_one_compilation_matches_onnx_runtime_at_every_size(monkeypatch):
    # The hub's HTTP client overflows on a timeout of several weeks, which the environment may set.
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, 3600))
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    rng = np.random.default_rng(0)
    with spy_on_compiles() as counter:
        program = treadle.compile(path)
        for shape in (1, 128), (3, 17), (1, 1), (2, 61):
            ids, types = rng.integers(0, 30522, shape), rng.integers(0, 2, shape)
            mask = np.ones(shape, np.int64)
            mask[-1, shape[1] // 2 + 1 :] = 0
            hidden = program(input_ids=ids, attention_mask=mask, token_type_ids=types)
            assert_same([hidden], run_in_onnx_runtime(path, ids, mask, types), rtol=0, atol=1e-4)
        with pytest.raises(treadle.ShapeError, match=r"input 'input_ids' of shape \[1, 513\]"):
            program(*[np.ones((1, 513), np.int64)] * 3)
    assert counter.call_count == 1
