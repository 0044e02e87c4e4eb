"""Times a training step (forward, loss and backward) in eager, Inductor and Treadle."""

import argparse
import math
from collections.abc import Callable

import torch
from timing import measure_median_seconds
from torch import nn

ROUNDS = 5
BACKENDS = {
    "inductor": {"backend": "inductor"},
    "treadle": {"backend": "treadle", "options": {"strict": True}},
}
Task = tuple[nn.Module, torch.Tensor, torch.Tensor]


def transformer(width: int = 128, layers: int = 2, batch: int = 8, length: int = 64) -> Task:
    vocabulary_size = 1000

    def layer() -> nn.Module:
        return nn.TransformerEncoderLayer(
            width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
        )

    blocks = [
        nn.Embedding(vocabulary_size, width),
        *(layer() for _ in range(layers)),
        nn.LayerNorm(width),
    ]
    model = nn.Sequential(*blocks, nn.Linear(width, vocabulary_size), nn.Flatten(0, 1))
    return (
        model,
        torch.randint(vocabulary_size, (batch, length)),
        torch.randint(vocabulary_size, (batch * length,)),
    )


def cnn(width: int = 32, batch: int = 32, side: int = 32) -> Task:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    head = nn.Flatten(), nn.Linear(2 * width * (side // 4) ** 2, 10)
    model = nn.Sequential(*block(3, width), *block(width, 2 * width), *head)
    return model, torch.randn(batch, 3, side, side), torch.randint(10, (batch,))


TASKS: dict[str, Callable[[], Task]] = {"transformer": transformer, "cnn": cnn}


def training_step(task: Task, engine: str) -> Callable[[], tuple[torch.Tensor, ...]]:
    """Return a function that runs one step and returns each parameter's gradient."""
    model, inputs, labels = task

    def loss() -> torch.Tensor:
        return nn.functional.cross_entropy(model(inputs), labels)

    compiled = loss if engine == "eager" else torch.compile(loss, dynamic=False, **BACKENDS[engine])
    parameters = list(model.parameters())
    return lambda: torch.autograd.grad(compiled(), parameters)


def compute_max_error(
    actual: tuple[torch.Tensor, ...], expected: tuple[torch.Tensor, ...]
) -> float:
    """Return the largest error as a fraction of the largest gradient."""
    actual_flat, expected_flat = (
        torch.cat([x.flatten() for x in side]) for side in (actual, expected)
    )
    return float((actual_flat - expected_flat).abs().max() / expected_flat.abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(TASKS))
    names = parser.parse_args().names or list(TASKS)
    if unknown := set(names) - set(TASKS):
        parser.error(f"no task is called {min(unknown)}")
    for name in names:
        torch.manual_seed(0)
        task = TASKS[name]()
        steps = {engine: training_step(task, engine) for engine in ("eager", *BACKENDS)}
        errors = {
            engine: compute_max_error(steps[engine](), steps["eager"]()) for engine in BACKENDS
        }
        best = dict.fromkeys(steps, math.inf)
        for _ in range(ROUNDS):
            for engine, step in steps.items():
                best[engine] = min(best[engine], measure_median_seconds(step))
        times = " | ".join(f"{engine} {seconds * 1e3:.4g}" for engine, seconds in best.items())
        print(f"{name} (ms): {times} [{best['inductor'] / best['treadle']:.2f}x Inductor]")
        print("  Gradient error:", " | ".join(f"{e} {error:.1e}" for e, error in errors.items()))


if __name__ == "__main__":
    main()
