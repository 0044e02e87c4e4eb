"""IR printing: in full, with large constants elided, or with them in a sidecar file."""

import os
from io import StringIO
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer

from treadle.dialects.graph.constants import Elements, ElementsAttr, ElementsPrinter
from treadle.runtime.files import digest, open_output_file

_ALIGNMENT = 64


def format_ir(
    op: Operation, *, elide: bool = False, generic: bool = False, locations: bool = False
) -> str:
    """Return `op` as text, which round-trips unless `elide` omits a large constant."""
    text = StringIO()
    printer = ElementsPrinter if elide else Printer
    printer(text, print_generic_format=generic, print_debuginfo=locations).print_op(op)
    return f"{text.getvalue()}\n"


def write_ir(
    op: Operation, path: str | os.PathLike[str], *, generic: bool = False, locations: bool = False
) -> None:
    """Write `op` to `path`, and any large constants to `<path>.weights`."""
    path = Path(path)
    if path.exists() and not path.is_file():  # A device or a pipe cannot have a sidecar file.
        path.write_text(format_ir(op, generic=generic, locations=locations), "utf-8")
        return
    text = StringIO()
    printer = _SidecarFilePrinter(text, f"{path.name}.weights", generic, locations)
    printer.print_op(op)
    with open_output_file(path) as file:
        file.write(f"{text.getvalue()}\n".encode())
        if printer.offsets:
            # Replace the file, do not overwrite it: these constants may be memory-mapped from it.
            with open_output_file(path.with_name(printer.filename)) as weights:
                for elements, offset in printer.offsets.items():
                    weights.seek(offset)
                    weights.write(elements.array.tobytes())


def compute_ir_fingerprint(op: Operation) -> str:
    """Return a digest of `op`, including locations, because runtime errors report them."""
    text = StringIO()
    _DigestPrinter(text, print_generic_format=True, print_debuginfo=True).print_op(op)
    return digest([text.getvalue()])


class _DigestPrinter(Printer):
    """Prints constants as digests: formatting is slow, and xDSL can drop the sign of a zero."""

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, ElementsAttr):
            self.print_string(f"{attribute.data.spec} {attribute.data.digest.hex()}")
        elif isinstance(attribute, DenseIntOrFPElementsAttr):
            self.print_string(f"{attribute.type} {digest([attribute.data.data])}")
        else:
            super().print_attribute(attribute)


class _SidecarFilePrinter(ElementsPrinter):
    def __init__(self, text: IO[str], filename: str, generic: bool, locations: bool) -> None:
        super().__init__(text, print_generic_format=generic, print_debuginfo=locations)
        self.filename = filename
        self.offsets: dict[Elements, int] = {}
        self._end_offset = 0

    def format_placeholder(self, elements: Elements) -> str:
        if elements not in self.offsets:
            self.offsets[elements] = self._end_offset
            self._end_offset += elements.array.nbytes + -elements.array.nbytes % _ALIGNMENT
        name = StringIO()
        Printer(name).print_string_literal(self.filename)
        return f"file<{name.getvalue()}, {self.offsets[elements]}>"
