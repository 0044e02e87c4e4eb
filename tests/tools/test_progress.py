"""A long compile prints its progress to a terminal, and nothing to other streams."""

import os
import sys
from pathlib import Path

import pytest

from treadle.frontends.mlir import parse_file
from treadle.options import Options
from treadle.passes import progress
from treadle.pipeline import compile_module

MODEL = Path(__file__).parents[2] / "examples/mlp.mlir"


@pytest.fixture
def capture_progress(monkeypatch):
    """A function that returns a compile's stderr, with progress enabled after `delay` seconds."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.02)

    def compile_to(open_pair, delay):
        reader, writer = open_pair()
        with monkeypatch.context() as patch, os.fdopen(writer, "w") as stream:
            patch.setattr(progress, "DISPLAY_DELAY_SECONDS", delay)
            patch.setattr(sys, "stderr", stream)
            compile_module(parse_file(MODEL), Options(opt_level=0))
            print("$", end="", file=stream, flush=True)
            text = ""
            while not text.endswith("$"):
                text += os.read(reader, 1 << 16).decode()
        os.close(reader)
        return text.removesuffix("$")

    return compile_to


def test_long_compile_prints_and_erases_progress_line(capture_progress):
    text = capture_progress(os.openpty, delay=0)
    assert "s, generating machine code" in text
    assert text.endswith("\r\x1b[K") and "\n" not in text


def test_short_compile_and_pipe_print_no_progress(capture_progress):
    assert capture_progress(os.openpty, delay=600) == capture_progress(os.pipe, delay=0) == ""
