"""Pass files for tests, and a way to run them that needs no native code."""

from textwrap import dedent

import numpy as np

from treadle.dialects.context import create_context
from treadle.frontends.numpy.program import trace_function
from treadle.options import Options
from treadle.passes.manager import PassManager
from treadle.patterns.apply import load_passes
from treadle.patterns.reports import subscribe_to_reports
from treadle.pipeline import run_passes

IMPORTS = "import math; import numpy as np; import treadle"


def write_pass(directory, text, name="rewrite"):
    """Write a pass file in which `text` starts at line 2, and return its path."""
    directory.mkdir(exist_ok=True)
    (directory / f"{name}.py").write_text(f"{IMPORTS}\n{dedent(text).strip()}\n")
    return directory / f"{name}.py"


def format_pass_lambdas(parameters, pattern, replacement=None, condition=None):
    """By default the replacement is the pattern, so a false match changes the results."""
    functions = {"pattern": pattern, "replacement": replacement or pattern, "condition": condition}
    return "\n".join(f"{n} = lambda {parameters}: {body}" for n, body in functions.items() if body)


def trace_with_shapes(function, *shapes, dtype=np.float32):
    return trace_function(function, [np.zeros(shape, dtype) for shape in shapes], {}).module


def rewrite(module, path):
    """Run one pass, check that the module computes what it did, and return the report."""
    reports, options = [], Options(verify_each=True, require_match=False, dump_dir=path.parent)
    with subscribe_to_reports(reports.append):
        run_passes(PassManager(create_context(), module), load_passes([path]), options)
    return reports[0]
