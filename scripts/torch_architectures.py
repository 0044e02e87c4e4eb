"""Checks `transformers` architectures against eager, each built small from its configuration.

They run with `strict`, so no op falls back to PyTorch. Nothing is downloaded.
"""

import argparse
import sys
from typing import Any

import torch
import transformers

TEXT = {
    "vocab_size": 99, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
    "num_attention_heads": 4, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
}  # fmt: skip
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "bart": {
        "vocab_size": 99, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1,
        "encoder_attention_heads": 4, "decoder_attention_heads": 4,
        "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "use_cache": False,
    },
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "deberta-v2": {**TEXT, "relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "gemma2": {**DECODER, "sliding_window": 4},
    "gpt_neox": {**TEXT, "use_cache": False},
    "mobilenet_v2": {"depth_multiplier": 0.25, "initializer_range": 0.3},
    "qwen3": DECODER,
    "swin": {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2],
             "window_size": 4},
    "t5": {"vocab_size": 99, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1,
           "num_heads": 4, "use_cache": False},
}  # fmt: skip


def check_architecture(name: str) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **ARCHITECTURES[name])
    model = transformers.AutoModel.from_config(config).eval()
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.randn(2, 3, 32, 32)}
    else:
        mask = (torch.arange(9) < torch.tensor([[9], [6]])).long()
        inputs = {"input_ids": torch.randint(3, 99, (2, 9)), "attention_mask": mask}
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.randint(3, 99, (2, 5))
    torch.compiler.reset()
    compiled = torch.compile(model, backend="treadle", fullgraph=True, options={"strict": True})
    with torch.no_grad():
        actual, expected = compiled(**inputs)[0], model(**inputs)[0]
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 * float(expected.abs().max()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(ARCHITECTURES))
    names, failures = parser.parse_args().names or list(ARCHITECTURES), 0
    if unknown := set(names) - set(ARCHITECTURES):
        parser.error(f"no architecture is called {min(unknown)}")
    for name in names:
        try:
            check_architecture(name)
            print(f"{name}: matches eager", flush=True)
        except Exception as error:
            failures += 1
            print(f"{name}: {type(error).__name__}: {error}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
