"""Generates the C interface of one model: its header, tables and wrapper functions.

Text from a model reaches C only through `quote_c_string`, or sanitized to an identifier.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from treadle.builds.conditions import decode_constraint
from treadle.dialects.index.expr import Call, Index, get_terms
from treadle.runtime.artifact import Port, Signature
from treadle.runtime.features import PROBES
from treadle.runtime.target import find_target, list_required_features

SOURCES = Path(__file__).with_name("native")

_FLOATS = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}

_HEADER = """\
/* A model compiled by Treadle for {target}. Any number of threads may call it at once. */
#ifndef TREADLE_MODEL_{name}_H
#define TREADLE_MODEL_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{statuses}
/* Each output's number of elements, and its dimensions. */
struct {name}_shapes {{
{members}}};

/* Says how much room the outputs need. Returns a treadle_status. */
int {name}_measure({measure_parameters});

/* Returns a treadle_status. Buffers are dense and row-major, and no output may overlap another
   buffer. Outputs that are aligned to 64 bytes save a copy. `shapes` may be null; if not, it
   receives the outputs' actual shapes. `threads` is 0 for every usable CPU.

{notes} */
int {name}_run({run_parameters});

/* Why this thread's last failed call failed. */
const char *{name}_error(void);

#ifdef __cplusplus
}}
#endif
#endif
"""

_SOURCE = """\
#include "standalone.h"

#pragma GCC visibility push(default)
{header}
#pragma GCC visibility pop

treadle_measure_function {name}_generated_measure;
treadle_run_function {name}_generated_run;
extern const char {name}_weights[];

static const char *broken_condition(const int64_t *sizes) {{
{conditions}  return NULL;
}}

static const struct treadle_port ports[] = {{{ports}}};
static const struct treadle_feature features[] = {{{features}}};
static const char *const faults[] = {{{faults}}};
static struct treadle_model model = {{
    {name}_generated_measure, {name}_generated_run, broken_condition, {name}_weights,
    ports, features, faults, {counts}}};

int {name}_measure({measure_parameters}) {{
  return treadle_measure_model(&model, (int64_t[]){{{sizes}}}, shapes);
}}

int {name}_run({run_parameters}) {{
  void *buffers[] = {{{buffers}}};
  return treadle_run_model(&model, (int64_t[]){{{sizes}}}, buffers, shapes, threads);
}}

const char *{name}_error(void) {{ return treadle_last_failure(); }}
"""


def quote_c_string(text: str) -> str:
    """Return `text` as a C string literal that is also safe inside a comment."""
    escaped = re.sub(
        rb'[^ -~]|["\\?]|(?<=\*)/|/(?=\*)',
        lambda match: b"\\%03o" % match[0][0],
        text.encode(errors="backslashreplace"),
    )
    return f'"{escaped.decode()}"'


def sanitize_c_identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def _make_unique_identifiers(prefix: str, names: Iterable[str]) -> list[str]:
    """`prefix` avoids collisions with C keywords and macros."""
    identifiers: list[str] = []
    for name in names:
        candidate = prefix + sanitize_c_identifier(name)
        while candidate in identifiers:
            candidate += "_"
        identifiers.append(candidate)
    return identifiers


def get_c_type(port: Port) -> str:
    name = port.dtype.name
    return name if name == "bool" else _FLOATS.get(name, f"{name}_t")


def _join_items(items: Iterable[object]) -> str:
    """Join `items` and append a 0, because C has no empty arrays."""
    return ", ".join([*map(str, items), "0"])


class CInterface:
    def __init__(self, name: str, signature: Signature, target: str) -> None:
        self._name, self._signature, self._target = name, signature, target
        self._sizes = _make_unique_identifiers("n_", signature.symbols)
        self._inputs = _make_unique_identifiers("in_", (port.name for port in signature.inputs))
        self._outputs = _make_unique_identifiers("out_", (port.name for port in signature.outputs))
        self._ports = dict(
            zip(self._inputs + self._outputs, signature.inputs + signature.outputs, strict=True)
        )
        self._conditions = list(map(decode_constraint, signature.conditions))

    def _format_parameters(self) -> dict[str, str]:
        sizes, shapes = [f"int64_t {n}" for n in self._sizes], f"struct {self._name}_shapes *shapes"
        buffers = [
            f"{'const ' * (name in self._inputs)}{get_c_type(port)} *{name}"
            for name, port in self._ports.items()
        ]
        return {
            "measure_parameters": ", ".join([*sizes, shapes]),
            "run_parameters": "\n    " + ",\n    ".join([*sizes, *buffers, shapes, "int threads"]),
        }

    def header(self) -> str:
        signature, members = self._signature, ""
        for name in self._outputs:
            rank = len(self._ports[name].shape)
            members += f"  struct {{ int64_t count{f', shape[{rank}]' * bool(rank)}; }} {name};\n"
        texts = [*signature.symbols, *self._ports.values()]
        pairs = zip([*self._sizes, *self._ports], texts, strict=True)
        notes = [f"{name} is {quote_c_string(str(text))}" for name, text in pairs]
        notes += [
            f"It requires {quote_c_string(f'{constraint} >= 0')}" for constraint in self._conditions
        ]
        notes += [
            f"{self._outputs[output]} may be {self._inputs[source]} itself"
            for output, source in signature.overwrites
        ]
        return _HEADER.format(
            name=self._name,
            target=self._target,
            statuses=(SOURCES / "status.h").read_text(),
            members=members,
            notes="\n".join(f"   {note}" for note in notes),
            **self._format_parameters(),
        )

    def source(self) -> str:
        signature, probes = self._signature, PROBES[find_target(self._target).architecture]
        features = [
            f"{{{quote_c_string(name)}, {', '.join(map(str, probes[name]))}}}"
            for name in list_required_features(self._target)
        ]
        measure_count = 2 + sum(len(port.shape) for port in signature.outputs)
        return _SOURCE.format(
            name=self._name,
            header=self.header(),
            conditions="".join(
                f"  if ({_format_expression(constraint, signature.symbols)} < 0)"
                f" return {quote_c_string(f'{constraint} >= 0')};\n"
                for constraint in self._conditions
            ),
            ports=_join_items(f"\n    {{{fields}}}" for fields in self._format_port_fields()),
            features=_join_items(features),
            faults=_join_items(map(self._describe_check, range(len(signature.faults)))),
            counts=f"{len(self._inputs)}, {len(self._outputs)}, {measure_count}",
            sizes=_join_items(self._sizes),
            buffers=_join_items(f"(void *){name}" for name in self._ports),
            **self._format_parameters(),
        )

    def _describe_check(self, check_index: int) -> str:
        """An entry of `treadle_model.faults`, as a C string literal."""
        location = self._signature.faults[check_index]
        error, message = self._signature.get_custom_error(check_index)
        return quote_c_string(f"\1{location}: {message}" if error else location)

    def _format_port_fields(self) -> Iterable[str]:
        def format_port(kind: str, port: Port) -> str:
            location = quote_c_string(f"{kind} '{port.name}'")
            return f"{location}, {port.dtype.itemsize}, {len(port.shape)}"

        signature = self._signature
        ranges = {index: bounds for index, *bounds in signature.ranges}
        for index, port in enumerate(signature.inputs):
            shape = (~signature.symbols.index(d) if isinstance(d, str) else d for d in port.shape)
            fields = f"{format_port('input', port)}, (const int64_t[]){{{_join_items(shape)}}}, -1"
            if index in ranges:
                low, high = ranges[index]
                fields += f", true, {int(port.dtype.kind == 'i')}, {low}, {high}"
            yield fields
        for index, port in enumerate(signature.outputs):
            yield (
                f"{format_port('output', port)}, NULL, {dict(signature.overwrites).get(index, -1)}"
            )


def _format_expression(index: Index, symbols: Sequence[str]) -> str:
    def format_factor(factor: str) -> str:
        if isinstance(factor, Call):
            first, *others = (_format_expression(argument, symbols) for argument in factor.args)
            for other in others:
                first = f"index_{factor.function}({first}, {other})"
            return first
        return f"sizes[{symbols.index(factor)}]"

    terms = [
        " * ".join([str(scale), *map(format_factor, factors)])
        for factors, scale in get_terms(index)
    ]
    return f"({' + '.join(terms) or 0})"
