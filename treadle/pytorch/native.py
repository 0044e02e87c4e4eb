"""One partition as native code, called with the addresses of PyTorch's own tensors."""

import ctypes
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from operator import sub

import sympy
import torch
from torch.fx import Node
from xdsl.dialects.builtin import ModuleOp

from treadle.builds.choice import MAX_CACHED_SPECIALIZATIONS
from treadle.builds.loading import load_executable
from treadle.dialects.index import Index, var
from treadle.dialects.printing import compute_ir_fingerprint
from treadle.errors import ArgumentError, BoundsError, TreadleError
from treadle.frontends.torch.faults import DataError, TensorIndexError
from treadle.frontends.torch.importer import Importer
from treadle.options import Options
from treadle.pipeline import compile_module
from treadle.pytorch.assignment import Assignment
from treadle.runtime.forks import Lock
from treadle.runtime.loader import bind_by_address

Sizes = tuple[int, ...]
ErrorInfo = tuple[str, str | None]
"""An error message and its source location."""
_get_address = torch.Tensor.data_ptr


class SpecializationWarning(UserWarning):
    """A graph with dynamic sizes is compiled again for each of their values."""


@cache
def _load_openmp_team() -> ctypes.Array[ctypes.c_void_p] | None:
    """`struct treadle_team` of team.h, if PyTorch's threads are OpenMP's."""
    library = ctypes.CDLL(torch._C.__file__)
    # Unlike omp_get_max_threads, at::get_num_threads applies torch.set_num_threads to a new thread.
    names = ("GOMP_parallel", "omp_get_thread_num", "_ZN2at15get_num_threadsEv")
    if not all(hasattr(library, name) for name in names):
        return None
    functions = [ctypes.cast(library[name], ctypes.c_void_p) for name in names]
    return (ctypes.c_void_p * len(names))(*functions)


@dataclass(frozen=True)
class _Specialization:
    """A specialization: native code, and its assumptions about the sizes."""

    call: Callable[..., object]
    minimums: Sizes
    """The code takes each size minus its minimum."""
    equal_indices: Sizes
    """For each size, the index of a size that it must equal."""
    fixed: bool

    def get_arguments(self, sizes: Sizes) -> Sequence[int] | None:
        """Return the arguments before the addresses, or None if `sizes` fail a guard."""
        if self.fixed:
            return () if sizes == self.minimums else None
        offsets = list(map(sub, sizes, self.minimums, strict=True))
        if min(offsets) < 0 or sizes != tuple(map(sizes.__getitem__, self.equal_indices)):
            return None
        return offsets + [0] * len(offsets)


def _call_with_tensors(
    call: Callable[..., object], sizes: Sequence[int], *tensors: torch.Tensor
) -> object:
    if not all(addresses := [*map(_get_address, tensors)]):
        tensors = tuple(map(materialize_storage, tensors))
        addresses = [*map(_get_address, tensors)]
    try:
        return call(*sizes, *addresses)
    except BoundsError as error:
        raise TensorIndexError(error.message, error.place) from None


def materialize_storage(tensor: torch.Tensor) -> torch.Tensor:
    """Allocate storage if `tensor` is an autograd zero tensor, such as the gradient of `sgn`."""
    if tensor._is_zerotensor():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).zero_()
    if not _get_address(tensor) and tensor.numel():
        raise ArgumentError(f"a tensor of shape {list(tensor.shape)} has had its memory freed")
    return tensor


def _call_with_checks(
    call: Callable[..., object], errors: Sequence[ErrorInfo], *arguments: int
) -> None:
    failed = ctypes.c_int64()
    call(*arguments, ctypes.addressof(failed))
    if failed.value >= 0:
        raise DataError(*errors[failed.value])


class NativeFxPartition:
    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Node],
        assignment: Assignment,
        options: Options,
    ) -> None:
        self._nodes, self._outputs, self._options = nodes, outputs, options
        self._constants, self._views, self._signed = (
            assignment.constants,
            assignment.views,
            assignment.signed,
        )
        self.symbols: list[sympy.Symbol] = []
        if assignment.symbols:
            hints = {name: symbol.hint for name, symbol in assignment.symbols.items()}
            self.symbols = sorted(self._run_importer(hints, {}).sizes.used, key=str)
        self._symbol_info = [assignment.symbols[name] for name in self.symbols]
        self._specializations: list[_Specialization] = []
        self._compile_lock = Lock()
        self._errors: list[ErrorInfo] = []
        self.inputs: list[Node] = []

    def compile(self, guarded: bool) -> Callable[..., object]:
        """The result takes a tuple of the symbols' values if there are any, then the input
        tensors, then the output tensors to fill."""
        if not self.symbols:
            return partial(_call_with_tensors, self._load_module(self._import_module({}, {})), ())
        first = self._add_specialization(tuple(symbol.hint for symbol in self._symbol_info))
        has_equal_sizes = len(set(first.equal_indices)) < len(first.equal_indices)
        may_recompile = (
            first.fixed or has_equal_sizes or self._signed or (any(first.minimums) and not guarded)
        )
        # Later specializations must see the same snapshot as the first.
        retained = self._constants if may_recompile else {}
        self._constants = {node: tensor.detach().clone() for node, tensor in retained.items()}
        return self._launch

    def _launch(self, sizes: Sizes, *tensors: torch.Tensor) -> object:
        for specialization in self._specializations:
            if (arguments := specialization.get_arguments(sizes)) is not None:
                return _call_with_tensors(specialization.call, arguments, *tensors)
        with self._compile_lock:
            self._add_specialization(sizes)
        return self._launch(sizes, *tensors)

    def _add_specialization(self, sizes: Sizes) -> _Specialization:
        specialization = self._compile_most_general(sizes)
        self._specializations = [specialization, *self._specializations][
            :MAX_CACHED_SPECIALIZATIONS
        ]
        return specialization

    def _compile_most_general(self, sizes: Sizes) -> _Specialization:
        """Treadle assumes only that a size is non-negative, which is insufficient for `x[1:]`, and
        PyTorch may use two symbols for one size, such as the lengths of keys and values."""
        zeros, distinct = (0,) * len(sizes), tuple(range(len(sizes)))
        lower_bounds = tuple(
            int(max(min(s.least, n), 0)) for s, n in zip(self._symbol_info, sizes, strict=True)
        )
        attempts = product((distinct, tuple(map(sizes.index, sizes))), (zeros, lower_bounds))
        problem = "a size is negative"
        for equal_indices, minimums in dict.fromkeys(attempts if min(sizes) >= 0 else ()):
            names = list(map(str, self.symbols))
            bindings = {
                s: var(names[n]) + minimums[n]
                for s, n in zip(self.symbols, equal_indices, strict=True)
            }
            hints = {name: max(sizes[n] - minimums[n], 1) for n, name in enumerate(names)}
            try:
                module = self._import_module(bindings, hints)
            except TreadleError as error:
                problem = str(error)
            else:
                return _Specialization(
                    self._load_module(module), minimums, equal_indices, fixed=False
                )
        module = self._import_module(dict(zip(self.symbols, sizes, strict=True)), {})
        if not any(specialization.fixed for specialization in self._specializations):
            message = f"compiling for each value of the dynamic sizes: {problem}"
            warnings.warn(message, SpecializationWarning, stacklevel=1)
        return _Specialization(self._load_module(module), sizes, distinct, fixed=True)

    def _run_importer(
        self, bindings: Mapping[sympy.Symbol, Index], hints: Mapping[str, int]
    ) -> Importer:
        importer = Importer(bindings, self._constants, self._views, self._signed, hints)
        for node in self._nodes:
            importer.add(node)
        return importer

    def _import_module(
        self, bindings: Mapping[sympy.Symbol, Index], hints: Mapping[str, int]
    ) -> ModuleOp:
        importer = self._run_importer(bindings, hints)
        self.inputs = importer.inputs
        self._errors = [(check.message, check.place) for check in importer.checks]
        return importer.finish(self._outputs)

    def _load_module(self, module: ModuleOp) -> Callable[..., object]:
        build = partial(compile_module, module, self._options)
        executable = load_executable(compute_ir_fingerprint(module), build, self._options)
        team = _load_openmp_team()
        call = partial(bind_by_address(executable.try_call), ctypes.addressof(team) if team else 0)
        return partial(_call_with_checks, call, self._errors) if self._errors else call
