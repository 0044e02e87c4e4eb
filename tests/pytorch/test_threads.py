"""PyTorch's thread settings are process-wide, so the checks run in a new interpreter."""

import os
import subprocess
import sys
from pathlib import Path

SCENARIO = Path(__file__).parents[1] / "runtime" / "scenarios" / "pytorch_threads.py"


def test_kernels_respect_affinity_float_mode_and_thread_limit():
    environment = os.environ | {"OMP_PROC_BIND": "true", "TREADLE_NUM_THREADS": "2"}
    result = subprocess.run(
        [sys.executable, SCENARIO], env=environment, capture_output=True, text=True, timeout=180
    )
    assert result.returncode == 0, result.stderr
