"""Mutates ONNX's operator tests, and classifies the importer's response to each.

For a longer sweep than the tests': python tests/support/onnx_mutants.py FIRST_SEED COUNT
"""

import math
import random
import signal
import sys
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from onnx import ModelProto, external_data_helper, numpy_helper
from onnx_models import collect_node_cases
from onnx_text import parse_onnx_graph

from treadle.errors import TreadleError
from treadle.frontends.onnx import read_io_declarations
from treadle.options import Options
from treadle.sources import OnnxFile

CPU_SECONDS = 20
_INTEGERS = (0, 0, 1, 2, 3, 7, -1, -1, -2, 64, 1000, 2**31 - 1, 2**40, 2**63 - 1, -(2**63))
_FLOATS = (0, -1, 0.5, 1e-30, 1e9, 1e30, math.inf, -math.inf, math.nan)
_TEXTS = ("", "absent", "-4", "9" * 30, "../m.data", "\0", 'é"\n*/', "com.microsoft")
_FUNCTIONS = """g (float[n, 3] x) => (y) { u = local.twice<by = 2.0>(x)  y = local.once(u) }
<domain: "local", opset_import: ["": 21]> once <by: float = 1.0> (a) => (b)
{ b = LeakyRelu<alpha: float = @by>(a) }
<domain: "local", opset_import: ["": 21, "local": 1]> twice <by> (a) => (b)
{ c = local.once<by: float = @by>(a)  b = local.once(c) }"""


@cache
def load_seed_models():
    """Return models and their inputs, grouped by operator so that each is equally likely."""
    groups = defaultdict(list, functions=[(parse_onnx_graph(_FUNCTIONS), [])])
    for case in collect_node_cases():
        if len(nodes := case.model.graph.node) < 20:
            groups[nodes[-1].op_type].append((case.model, case.data_sets[0][0]))
    return list(groups.values())


def _walk_fields(message):
    """Yield (message, field) for every field that is set, recursively."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from _walk_fields(child)


def _get_field_values(message, field):
    value = getattr(message, field.name)
    return value if field.is_repeated else [value]


def _choose_replacement(field, old, fields, rng):
    if field.type in (FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE):
        return rng.choice(_FLOATS)
    if isinstance(old, int):
        return rng.choice([*_INTEGERS, old - 1, old + 1, rng.randrange(30)])
    if isinstance(old, bytes):
        return rng.choice([b"", old[:-1], old * 2, rng.randbytes(len(old))])
    # Other names of the same model make cycles, repeats and recursion.
    names = [x for slot in fields for x in _get_field_values(*slot) if isinstance(x, str)]
    return rng.choice(rng.choice([names, names, _TEXTS]))


def _mutate_field(model, rng):
    fields = list(_walk_fields(model))
    weights = [1 if field.message_type or "name" in field.name else 4 for _, field in fields]
    ((message, field),) = rng.choices(fields, weights)
    value = getattr(message, field.name)
    with suppress(ValueError):  # The field cannot hold that number.
        if field.is_repeated:
            index = rng.randrange(len(value))
            if rng.random() < 0.15:
                del value[index]
            elif field.message_type or rng.random() < 0.15:
                value.extend([value[index]] * rng.choice([1, 1, 70]))
            else:
                value[index] = _choose_replacement(field, value[index], fields, rng)
        elif field.message_type or rng.random() < 0.1:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, _choose_replacement(field, value, fields, rng))


def _store_inputs(model, arrays, rng, data):
    """Convert inputs to initializers, so that the importer sees their values and edge cases."""
    for port, array in list(zip(model.graph.input, arrays, strict=False))[rng.randrange(2) :]:
        if isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "bfiu":
            values = np.array(array)
            if 0 < values.size < 9 and rng.random() < 0.4:
                edge_value = np.array(
                    rng.choice(_FLOATS if values.dtype.kind == "f" else _INTEGERS)
                )
                with np.errstate(all="ignore"):
                    values.flat[rng.randrange(values.size)] = edge_value.astype(values.dtype)
            tensor = numpy_helper.from_array(values, port.name)
            if rng.random() < 0.1:
                data_range = data.tell(), data.write(tensor.raw_data)
                external_data_helper.set_external_data(tensor, "m.data", *data_range)
                tensor.ClearField("raw_data")
            model.graph.initializer.append(tensor)
            model.graph.input.remove(port)


def write_mutant(seed, directory):
    rng = random.Random(seed)
    original, arrays = rng.choice(rng.choice(load_seed_models()))
    (model := ModelProto()).CopyFrom(original)
    with (directory / "m.data").open("wb") as data:
        _store_inputs(model, arrays, rng, data)
    for port in model.graph.output:
        port.ClearField("type")
    for dim in (dim for port in model.graph.input for dim in port.type.tensor_type.shape.dim):
        if rng.random() < 0.15:
            dim.dim_param = rng.choice("nm")
    changes = rng.choice([0, 1, 1, 1, 1, 2])
    for _ in range(changes):
        _mutate_field(model, rng)
    content = bytearray(model.SerializeToString())
    if not changes and rng.random() < 0.1:
        del content[rng.randrange(len(content)) :]
    elif not changes:
        content[rng.randrange(min(len(content), 400))] ^= 1 << rng.randrange(8)
    (path := directory / "m.onnx").write_bytes(content)
    return path


def _raise_timeout(*_):
    raise RuntimeError(f"still importing after {CPU_SECONDS} seconds")


def classify_model(path):
    """Return "imported" or "refused" for the model at `path`; any other failure propagates."""
    signal.signal(signal.SIGVTALRM, _raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        read_io_declarations((source := OnnxFile(path)).model)
        module = source.read(Options())
    except TreadleError as error:
        if not error.place:
            raise
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    module.verify()
    return "imported"


def sweep(first, count):
    counts = Counter()
    with TemporaryDirectory() as directory:
        for seed in range(first, first + count):
            path = write_mutant(seed, Path(directory))
            try:
                counts[classify_model(path)] += 1
            except Exception as error:
                counts["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                locations = [f"{Path(x.filename).name}:{x.lineno}" for x in frames]
                print(f"seed {seed}: {error!r:.150} at", *locations[-5:], flush=True)
    print(dict(counts))
    return counts["failed"] > 0


if __name__ == "__main__":
    sys.exit(sweep(*map(int, sys.argv[1:])))
