"""Runs programs through their C libraries, natively or under qemu-user.

As a plugin, it sends the tests that call `treadle.compile` on a module to an emulated AArch64:

    pytest -p c_libraries tests/execution/test_elementwise.py
"""

import math
import platform
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import treadle
from treadle.deploy.library import Library
from treadle.lowering.interface import Interface
from treadle.options import Options
from treadle.passes.specialize import get_size_constraints
from treadle.pipeline import lower
from treadle.runtime.arguments import bind_symbols, prepare_arguments
from treadle.runtime.target import find_target
from treadle.runtime.toolchain import find_toolchain
from treadle.sources import open_source

ERRORS = {1: treadle.ShapeError, 3: treadle.BoundsError, 5: treadle.UnsupportedError}

# Reads the sizes, then each input after its length. Writes the shapes, then the outputs.
DRIVER = """
#include "model.h"
#include <stdio.h>
#include <stdlib.h>

static int64_t number(void) { int64_t n; return fread(&n, 8, 1, stdin) ? n : 0; }
static void *input(void) {
  int64_t bytes = number();
  void *data = malloc(bytes);
  fread(data, 1, bytes, stdin);
  return data;
}
#define CHECK(call) { int status = call; if (status) return fputs(model_error(), stderr), status; }

int main(void) { struct model_shapes shapes; %s }
"""


def _get_sysroot(architecture):
    return "/" if architecture == platform.machine() else f"/usr/{architecture}-linux-gnu"


def link(sources, output, architecture=None, flags=()):
    """Link `sources` into `output`, and return the command that runs it."""
    tools, command = find_toolchain(), [output]
    if architecture not in (None, platform.machine()):
        flags = [*flags, f"--target={architecture}-linux-gnu", "-fuse-ld=lld"]
        command = [f"qemu-{architecture}", "-L", _get_sysroot(architecture), output]
    tools.run(tools.clang, *flags, *sources, "-pthread", "-lm", "-o", output)
    return command


class CProgram:
    """Has the call interface of `treadle.Program`. Each call starts a process."""

    def __init__(self, source, folder, target="host", **settings):
        options = Options(target=target, **settings)
        module = open_source(source).read(options)
        constraints = get_size_constraints(module, options)
        lower(module, options, "affine")
        library = Library(module, constraints, "model", target)
        self.signature = Interface.of(module).signature
        (folder / "model.a").write_bytes(library.build(static=True))
        (folder / "model.h").write_text(header := library.interface.header())
        (folder / "main.c").write_text(
            DRIVER % self._generate_main(re.findall(r"; } (\w+);", header))
        )
        self._architecture = find_target(target).architecture
        sources = [folder / "main.c", folder / "model.a"]
        self.command = link(sources, folder / "main", self._architecture)

    def emulate(self, cpu):
        self.command = [
            f"qemu-{self._architecture}",
            "-cpu",
            cpu,
            "-L",
            _get_sysroot(self._architecture),
            self.command[-1],
        ]

    def _generate_main(self, outputs):
        sizes = [f"s{n}" for n in range(len(self.signature.symbols))]
        inputs = [f"x{n}" for n in range(len(self.signature.inputs))]
        item_sizes = dict(
            zip(outputs, (x.dtype.itemsize for x in self.signature.outputs), strict=True)
        )
        lines = [
            *(f"int64_t {size} = number()" for size in sizes),
            *(f"void *{name} = input()" for name in inputs),
            f"CHECK(model_measure({', '.join([*sizes, '&shapes'])}))",
            *(f"void *{y} = malloc(shapes.{y}.count * {n})" for y, n in item_sizes.items()),
            f"CHECK(model_run({', '.join([*sizes, *inputs, *outputs])}, &shapes, 3))",
            "fwrite(&shapes, sizeof shapes, 1, stdout)",
            *(f"fwrite({y}, {n}, shapes.{y}.count, stdout)" for y, n in item_sizes.items()),
        ]
        return ";\n".join(lines) + ";"

    def __call__(self, *args, **named):
        signature = self.signature
        arrays = prepare_arguments(signature.inputs, args, named)
        sizes = bind_symbols(signature.inputs, [x.shape for x in arrays])
        fields = [np.int64(sizes[name]) for name in signature.symbols]
        fields += [part for x in arrays for part in (np.int64(x.nbytes), x)]
        stream = b"".join(part.tobytes() for part in fields)
        process = subprocess.run(self.command, input=stream, capture_output=True, timeout=300)
        if process.returncode:
            raise ERRORS.get(process.returncode, RuntimeError)(process.stderr.decode() or process)
        offset = 8 * sum(1 + len(port.shape) for port in signature.outputs)
        dimensions, outputs = iter(np.frombuffer(process.stdout[:offset], np.int64).tolist()), []
        for port in signature.outputs:
            count, *shape = (next(dimensions) for _ in range(1 + len(port.shape)))
            assert count == math.prod(shape)
            data = process.stdout[offset : (offset := offset + count * port.dtype.itemsize)]
            outputs.append(np.frombuffer(data, port.dtype).reshape(shape))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def pytest_addoption(parser):
    parser.addoption("--emulate", default="aarch64", help="the target to build for and emulate")


@pytest.fixture(autouse=True)
def emulated(request, monkeypatch, tmp_path):
    def compile(source, target=None, threads=None, **options):
        directory = Path(tempfile.mkdtemp(dir=tmp_path))
        return CProgram(source, directory, request.config.getoption("emulate"), **options)

    monkeypatch.setattr(treadle, "compile", compile)
