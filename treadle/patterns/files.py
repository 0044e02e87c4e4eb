"""Finds pass files, runs them, and checks what they define."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import combinations, islice, product
from pathlib import Path
from types import ModuleType

import numpy as np

from treadle.dialects.types import BOOL, FLOAT32, INT64, Spec
from treadle.errors import InputFileError, PassFileError, TreadleError
from treadle.frontends.numpy.faults import TracingError
from treadle.frontends.numpy.parameters import get_function_parameters
from treadle.patterns.lifting import SizeNeededError
from treadle.patterns.terms import find_reachable_terms
from treadle.patterns.tracing import Function, Traced, trace
from treadle.runtime.files import translate_read_errors

_PROBE_SIZE = 768
"""Has many divisors, for patterns that split an axis."""
_PROBE_RANKS = (2, 3, 4, 1, 5)
_MAX_PROBES = 300


def find_pass_files(paths: Sequence[Path]) -> list[Path]:
    """List files in `paths` order, sorted within a directory. The last with each stem is used."""
    files: dict[str, Path] = {}
    for path in paths:
        found = sorted(path.glob("[!_.]*.[pP][yY]")) if path.is_dir() else [path]
        if not path.exists():
            raise InputFileError("there is no such pass file or folder", str(path))
        if not found:
            raise InputFileError("the folder holds no pass file (NAME.py)", str(path))
        files.update((file.stem, file) for file in found)
    return list(files.values())


class PassFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        namespace = self._execute_file()
        self._check_condition_typo(namespace)
        self.pattern = self._get_function(namespace, "pattern")
        self.parameters = self._get_parameter_names(self.pattern)
        self.replacement = self._get_function(namespace, "replacement")
        self.condition = (
            self._get_function(namespace, "condition") if "condition" in namespace else None
        )
        for name in "replacement", "condition":
            if (
                name in namespace
                and (names := self._get_parameter_names(namespace[name])) != self.parameters
            ):
                raise PassFileError(
                    f"`{name}` takes ({', '.join(names)}), but `pattern` takes "
                    f"({', '.join(self.parameters)}); they must be the same",
                    self.place_of(namespace[name]),
                )
        self.outline = self._trace_outline(namespace)
        self._check_outline()
        self._check_replacement()

    def place_of(self, function: Function) -> str:
        code = getattr(inspect.unwrap(function), "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else f"{self.path}:1"

    @contextmanager
    def locate_user_errors(self, context: str, function: Function | None = None) -> Iterator[None]:
        """Re-raise any exception from the user's code as PassFileError at its line of the file."""
        try:
            yield
        except SizeNeededError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            if isinstance(error, SyntaxError) and error.filename == str(self.path):
                lines, error.filename = [error.lineno], None
            elif not lines and function:
                lines = [int(self.place_of(function).rpartition(":")[2])]
            is_treadle_error = isinstance(error, TreadleError)
            text = (
                getattr(error, "message", "")
                if is_treadle_error
                else f"{type(error).__name__}: {error}"
            )
            raise PassFileError(
                f"{context}: {text}", f"{self.path}:{(lines or [1])[-1]}"
            ) from error

    def check_result_count(self, replacement: Traced) -> None:
        if (count := len(replacement.outputs)) != (expected := len(self.outline.outputs)):
            raise PassFileError(
                f"`replacement` has {count} result{'s' * (count != 1)}, but `pattern` has "
                f"{expected}",
                self.place_of(self.replacement),
            )

    def _execute_file(self) -> Mapping[str, Function]:
        """Return the file's globals. Avoids `import`, whose caches could be stale."""
        with translate_read_errors(self.path):
            source = self.path.read_bytes()
        module = ModuleType(f"treadle_pass_{self.path.stem}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module  # `dataclasses` looks the module up there.
        with self.locate_user_errors("cannot load the pass"):
            exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
            for name in "pattern", "replacement", "condition", "example_inputs":
                getattr(module, name, None)  # Resolves a lazy import.
        return vars(module)

    def _check_condition_typo(self, namespace: Mapping[str, Function]) -> None:
        """Reject a misspelled `condition`, since the pass would then replace every match."""
        if "condition" in namespace:
            return
        for name in get_close_matches("condition", namespace, cutoff=0.85):
            if callable(namespace[name]) and self.path.read_bytes().count(name.encode()) == 1:
                message = f"`{name}` is never used; did you mean `condition`?"
                raise PassFileError(message, self.place_of(namespace[name]))

    def _get_function(self, namespace: Mapping[str, Function], name: str) -> Function:
        if not callable(function := namespace.get(name)):
            raise PassFileError(f"a pass file must define the function `{name}`", f"{self.path}:1")
        return function

    def _get_parameter_names(self, function: Function) -> list[str]:
        with self.locate_user_errors("cannot read the signature", function):
            parameters = get_function_parameters(function)
        if not parameters or any(
            p.kind > p.POSITIONAL_OR_KEYWORD or p.default is not p.empty for p in parameters
        ):
            message = "expected one or more parameters, all positional and without defaults"
            raise PassFileError(message, self.place_of(function))
        return [parameter.name for parameter in parameters]

    def _trace_outline(self, namespace: Mapping[str, Function]) -> Traced:
        """Trace the pattern at any types that it accepts."""
        if "example_inputs" in namespace:
            examples = self._get_function(namespace, "example_inputs")
            with self.locate_user_errors("`example_inputs`", examples):
                arrays = examples()
                if not isinstance(arrays, tuple | list) or len(arrays) != len(self.parameters):
                    raise PassFileError(f"must return a tuple of {len(self.parameters)} arrays")
                specs = [Spec(x.dtype, x.shape) for x in map(np.asarray, arrays)]
            with self.locate_user_errors("`pattern`", self.pattern):
                return trace(self.pattern, specs)
        errors = []
        for specs in islice(_generate_probe_specs(len(self.parameters)), _MAX_PROBES):
            try:
                with self.locate_user_errors("`pattern`", self.pattern):
                    return trace(self.pattern, specs)
            except PassFileError as error:
                if not _depends_on_types(error):
                    raise
                errors.append(error)
        errors[0].message += "; if it needs certain shapes or dtypes, define `example_inputs`"
        raise errors[0]

    def _check_outline(self) -> None:
        inputs, outputs = self.outline.inputs, self.outline.outputs
        used = set(find_reachable_terms(outputs, lambda term: term.inputs))
        errors = [
            f"does not use `{name}`, so nothing can be matched to it"
            for name, term in zip(self.parameters, inputs, strict=True)
            if term not in used
        ]
        errors += [f"cannot match {x.name}" for x in used if x.op is None and x not in inputs]
        if any(x.flat.op is None or x.is_fixed for x in outputs):
            errors.append("must compute each result from its parameters, by more than a reshape")
        if len({x.number for x in outputs}) < len(outputs):
            errors.append("returns the same result twice")
        if errors:
            raise PassFileError(f"`pattern` {errors[0]}", self.place_of(self.pattern))

    def _check_replacement(self) -> None:
        """Check `replacement` at the outline's types. If it rejects them, each match checks it."""
        try:
            with self.locate_user_errors("`replacement`", self.replacement):
                traced = trace(self.replacement, [x.spec for x in self.outline.inputs])
        except PassFileError as error:
            if not _depends_on_types(error):
                raise
        else:
            self.check_result_count(traced)


def _depends_on_types(error: PassFileError) -> bool:
    """Return whether the function that raised `error` might accept arguments of other types."""
    type_independent = (NameError, AttributeError, ImportError, PassFileError, TracingError)
    return not isinstance(error.__cause__, type_independent)


def _generate_probe_specs(count: int) -> Iterator[list[Spec]]:
    """Yield specs for `count` parameters: all equal, then with one that differs, then two."""
    float_specs = [Spec(FLOAT32, (_PROBE_SIZE,) * rank) for rank in _PROBE_RANKS]
    integer_specs = [
        Spec(dtype, spec.shape) for spec in float_specs[:4:3] for dtype in (INT64, BOOL)
    ]
    yield from ([spec] * count for spec in (*float_specs, *integer_specs))
    for override_count in 1, 2:
        for spec in float_specs:
            for positions in combinations(range(count), override_count):
                for others in product(
                    [float_specs[3], float_specs[0], *integer_specs], repeat=override_count
                ):
                    overrides = dict(zip(positions, others, strict=True))
                    yield [overrides.get(position, spec) for position in range(count)]
