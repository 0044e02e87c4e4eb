"""The workloads that every engine runs. Inputs are seeded."""

import everyday
import families
from case import (
    CodeCase,
    FileCase,
    Shape,
    formula,
    index_cases_by_name,
    layer,
    normal,
    pretrained,
    tokens,
)
from sweep import draw_cases

# Fusion: bound by memory traffic and elementary functions.


@formula("fusion", (4096, 1024), native=lambda ops, x: ops.softmax(x, -1))
def softmax(xp, x):
    e = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


@formula("fusion", (1024, 768), (1024, 768), (768,), (768,),
         native=lambda ops, x, r, g, b: ops.layer_norm(x + r, (768,), g, b))  # fmt: skip
def add_layer_norm(xp, x, residual, gain, bias):
    y = x + residual
    y = y - xp.mean(y, axis=-1, keepdims=True)
    return y / xp.sqrt(xp.mean(y * y, axis=-1, keepdims=True) + 1e-5) * gain + bias


@formula("fusion", (512, 3072), (3072,),
         native=lambda ops, x, b: ops.gelu(x + b, approximate="tanh"))  # fmt: skip
def bias_gelu(xp, x, bias):
    y = x + bias
    return 0.5 * y * (1 + xp.tanh(0.7978845608 * (y + 0.044715 * y * y * y)))


@formula("fusion", (4, 12, 256, 64), (256, 64), (256, 64))
def rotary(xp, x, cos, sin):
    return x * cos + xp.concatenate([-x[..., 32:], x[..., :32]], axis=-1) * sin


@formula("fusion", (256, 32000), native=lambda ops, x: x.logsumexp(-1))
def log_sum_exp(xp, x):
    top = xp.amax(x, axis=-1, keepdims=True)
    return xp.log(xp.sum(xp.exp(x - top), axis=-1)) + top[:, 0]


@formula("fusion", (50000, 37))
def standardize_columns(xp, x):
    y = x - xp.mean(x, axis=0)
    return y / xp.sqrt(xp.mean(y * y, axis=0))


@formula("fusion", (2, 128, 64, 64), native=lambda ops, x: ops.silu(ops.group_norm(x, 32)))
def group_norm_silu(xp, x):
    y = x.reshape(2, 32, -1)
    y = y - xp.mean(y, axis=-1, keepdims=True)
    y = (y / xp.sqrt(xp.mean(y * y, axis=-1, keepdims=True) + 1e-5)).reshape(x.shape)
    return y / (1 + xp.exp(-y))


@formula("fusion", *[(1 << 20,)] * 4)
def adam_step(xp, weight, grad, mean, spread):
    mean = 0.9 * mean + 0.1 * grad
    spread = 0.999 * xp.abs(spread) + 0.001 * grad * grad
    return weight - 1e-3 * mean / (xp.sqrt(spread) + 1e-8), mean, spread


@formula("fusion", *[(1_000_003,)] * 4)
def chord_length(xp, lat1, lon1, lat2, lon2):
    across = xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return xp.sin((lat2 - lat1) / 2) ** 2 + across


@formula("fusion", (1080, 1920))
def harris_corners(xp, image):
    def box(a):
        a = a[:-2] + a[1:-1] + a[2:]
        return a[:, :-2] + a[:, 1:-1] + a[:, 2:]

    dx = image[1:-1, 2:] - image[1:-1, :-2]
    dy = image[2:, 1:-1] - image[:-2, 1:-1]
    xx, yy, xy = box(dx * dx), box(dy * dy), box(dx * dy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


@formula("fusion", (20000, 16), (64, 16))
def nearest_centroid(xp, points, centroids):
    return xp.amin(xp.sum((points[:, None] - centroids[None]) ** 2, axis=-1), axis=-1)


@formula("fusion", (2048, 3), (2048,))
def n_body(xp, position, mass):
    offset = position[None] - position[:, None]
    squared = xp.sum(offset * offset, axis=-1) + 0.01
    return xp.sum(offset * (mass / (squared * xp.sqrt(squared)))[..., None], axis=1)


@formula("fusion", (1500, 1500))
def symmetrize(xp, a):
    return (a + a.T) * 0.5


@formula("fusion", (720, 1280, 3), (3,), (3,))
def image_to_planes(xp, image, mean, scale):
    return xp.sum(xp.swapaxes((image - mean) * scale, 0, 2).reshape(3, 640, 2, 720), axis=2)


# Contractions: bound by multiply-add throughput, or by reading the weights.


@formula("contractions", (1024, 1024), (1024, 1024))
def matmul_square(xp, a, b):
    return a @ b


@formula("contractions", (333, 517), (517, 259))
def matmul_odd(xp, a, b):
    return a @ b


@formula("contractions", (4096, 8, 8), (4096, 8, 8))
def matmul_small_batched(xp, a, b):
    return a @ b


@formula("contractions", *[(1, 12, 512, 64)] * 3,
         native=lambda ops, q, k, v: ops.scaled_dot_product_attention(q, k, v))  # fmt: skip
def attention(xp, q, k, v):
    return softmax.formula(xp, q @ xp.swapaxes(k, -1, -2) * 0.125) @ v


@layer("contractions", (128, 768))
def feed_forward(nn):
    return nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768))


@layer("contractions", (1, 4096))
def linear_one_row(nn):
    return nn.Linear(4096, 4096)


@layer("contractions", (1, 128, 56, 56))
def conv_3x3(nn):
    return nn.Sequential(nn.Conv2d(128, 128, 3, padding=1), nn.ReLU())


@layer("contractions", (1, 24, 56, 56))
def inverted_residual(nn):
    expand = nn.Conv2d(24, 144, 1)
    depthwise = nn.Conv2d(144, 144, 3, padding=1, groups=144)
    return nn.Sequential(expand, nn.ReLU6(), depthwise, nn.ReLU6(), nn.Conv2d(144, 24, 1))


SWEEP = draw_cases(seed=2)
EVERYDAY = list(index_cases_by_name(vars(everyday).values()).values())
FAMILIES = families.CASES


# Latency: bound by the cost of a call.


@formula("latency", (16,), (16,))
def tiny_axpy(xp, x, y):
    return 2 * x + y


@layer("latency", (1, 32))
def tiny_mlp(nn):
    hidden = nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(64, 8), nn.Softmax(-1))


# Models: published weights, in batches of one and of eight.

MINILM = pretrained("sentence-transformers/all-MiniLM-L6-v2", "AutoModel")
DISTILGPT2 = pretrained("distilbert/distilgpt2", "AutoModelForCausalLM", use_cache=False)
SMOLLM2 = pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", use_cache=False)
RESNET50 = pretrained("microsoft/resnet-50", "AutoModelForImageClassification")
VIT_BASE = pretrained("google/vit-base-patch16-224", "AutoModelForImageClassification")

MODELS = [
    CodeCase("minilm_128", "models", tokens((1, 128)), MINILM),
    CodeCase("minilm_16", "models", tokens((1, 16)), MINILM),
    CodeCase("distilgpt2_64", "models", tokens((1, 64)), DISTILGPT2),
    CodeCase("smollm2_32", "models", tokens((1, 32)), SMOLLM2),
    CodeCase("resnet50", "models", normal((1, 3, 224, 224)), RESNET50),
    CodeCase("vit_base", "models", normal((1, 3, 224, 224)), VIT_BASE),
    CodeCase("minilm_128_batch8", "batched", tokens((8, 128)), MINILM),
    CodeCase("resnet50_batch8", "batched", normal((8, 3, 224, 224)), RESNET50),
]

# Files: ONNX models as their publishers exported them, with symbolic dimensions.


def minilm_file(name: str, file: str, shape: Shape, float_file: str | None = None) -> FileCase:
    folder = "hf://Xenova/all-MiniLM-L6-v2/onnx/"
    integers = {"input_ids": (1000, 20000), "token_type_ids": (0, 1)}
    float_source = float_file and folder + float_file
    return FileCase(name, "files", folder + file, {"input_ids": shape}, integers, float_source)


FILES = [
    minilm_file("minilm_file_1x128", "model.onnx", (1, 128)),
    minilm_file("minilm_file_3x17", "model.onnx", (3, 17)),
    minilm_file("minilm_quantized_1x128", "model_quantized.onnx", (1, 128), "model.onnx"),
]
