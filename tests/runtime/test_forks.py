"""A child is forked while another thread holds a lock or resource that the child needs."""

import gc
import multiprocessing
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from threading import Event, Thread

import pytest

import treadle
from treadle.passes.collector import pause_garbage_collector
from treadle.runtime.forks import Lock
from treadle.sources import OnnxBytes

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def is_true_in_child(condition):
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(not condition()), daemon=True)
    child.start()
    child.join(60)
    return child.exitcode == 0


@contextmanager
def pause_thread_in(work):
    """Run `work(pause)` in another thread, which blocks in `pause()` until the context exits."""
    paused, resume = Event(), Event()
    (thread := Thread(target=work, args=[lambda: (paused.set(), resume.wait())])).start()
    paused.wait()
    try:
        yield
    finally:
        resume.set()
        thread.join()


def test_child_has_released_locks_and_enabled_gc():
    lock, own_lock = Lock(), Lock()

    def hold_lock(pause):
        with lock, pause_garbage_collector():
            pause()

    def acquire_lock():
        own_lock.__exit__()  # The child's own thread still holds this one.
        with lock:
            return gc.isenabled()

    with pause_thread_in(hold_lock), own_lock:
        assert is_true_in_child(acquire_lock)


def test_child_can_compute_cached_property():
    def load_model(load):
        source = OnnxBytes(b"")
        source._load = load
        return source.model

    with pause_thread_in(load_model):
        assert is_true_in_child(lambda: load_model(lambda: True))


def test_child_has_no_partially_imported_module(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import time\ntime.sleep(0.5)\nWHOLE = True")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(treadle._DEFINING_MODULES, "WHOLE", "slow_module")
    monkeypatch.setitem(vars(treadle), "WHOLE", None)  # So that it is removed afterwards.
    Thread(target=treadle.__getattr__, args=["WHOLE"]).start()
    while "slow_module" not in sys.modules:
        time.sleep(0.001)
    assert is_true_in_child(lambda: import_module("slow_module").WHOLE)


def test_fork_does_not_wait_for_application_import(tmp_path, monkeypatch):
    (tmp_path / "application.py").write_text("import sys\nsys.serve()")
    monkeypatch.syspath_prepend(tmp_path)
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)

    def import_application(pause):
        monkeypatch.setattr(sys, "serve", pause, raising=False)
        import_module("application")

    with pause_thread_in(import_application):
        assert is_true_in_child(lambda: not waits)
