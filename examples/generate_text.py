"""Generate text with SmolLM2-135M from one compile, with a key-value cache that grows.

Exports the model to ONNX, checks Treadle's tokens against PyTorch's, and times Treadle and
ONNX Runtime on the same file. Needs torch, transformers and onnxruntime, and downloads 270 MB.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import numpy as np

import treadle

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def export(model, path):
    """Write a model that takes new tokens and the cache, and gives logits and a longer cache."""
    import torch
    from transformers import DynamicCache

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, input_ids, attention_mask, *past):
            cache = DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(keys, values, layer)
            result = self.model(input_ids, attention_mask, past_key_values=cache, logits_to_keep=1)
            return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    config = model.config
    parts = [f"{n}.{kind}" for n in range(config.num_hidden_layers) for kind in ("key", "value")]
    past = [torch.zeros(2, config.num_key_value_heads, 5, config.head_dim) for _ in parts]
    inputs = {
        "input_ids": {0: "batch", 1: "length"},
        "attention_mask": {0: "batch", 1: "past_length + length"},
        **{f"past.{part}": {0: "batch", 2: "past_length"} for part in parts},
    }
    sample = torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), *past
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Step().eval(), sample, partial := path.with_suffix(".partial"), dynamo=False,
            input_names=list(inputs), dynamic_axes=inputs,
            output_names=["logits", *(f"present.{part}" for part in parts)],
        )  # fmt: skip
    partial.replace(path)


def generate(session, prompt, count):
    """The likeliest `count` tokens after the prompt, and the seconds that each one took."""
    _, _, *cache_inputs = session.get_inputs()
    cache = [np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in cache_inputs]
    tokens, seconds, new = [], [], prompt
    for _ in range(count):
        feed = {x.name: array for x, array in zip(cache_inputs, cache, strict=True)}
        feed["input_ids"] = np.array([new], np.int64)
        feed["attention_mask"] = np.ones((1, len(prompt) + len(tokens)), np.int64)
        start = time.perf_counter()
        logits, *cache = session.run(None, feed)
        seconds.append(time.perf_counter() - start)
        new = [int(logits[0, -1].argmax())]
        tokens += new
    return tokens, seconds


def main():
    import onnxruntime
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Explain how a weaving loom works.")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--onnx", type=Path, default=Path("smollm2.onnx"), help="made if missing")
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    if not args.onnx.exists():
        export(model, args.onnx)
    chat = [{"role": "user", "content": args.prompt}]
    encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    prompt = encoded["input_ids"][0].tolist()
    written = model.generate(**encoded, max_new_tokens=args.tokens, do_sample=False)
    expected = written[0, len(prompt) :].tolist()

    for name, runtime in ("Treadle", treadle), ("ONNX Runtime", onnxruntime):
        start = time.perf_counter()
        session = runtime.InferenceSession(args.onnx)
        ready = time.perf_counter() - start
        tokens, seconds = generate(session, prompt, len(expected))
        if tokens != expected:
            raise SystemExit(f"{name} wrote {tokens}, but PyTorch wrote {expected}")
        print(
            f"{name:13} ready in {ready:5.1f} s, prompt {seconds[0] * 1000:6.1f} ms, "
            f"{statistics.median(seconds[1:] or seconds) * 1000:6.2f} ms per token"
        )
        del session  # Or its threads would compete with the next one's.
    print(f"\nAll {len(tokens)} tokens match PyTorch's:\n{tokenizer.decode(tokens)}")


if __name__ == "__main__":
    main()
