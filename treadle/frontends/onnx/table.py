"""Prints the table of supported operators that docs/onnx.md holds."""

from collections import defaultdict

from treadle.frontends.onnx.ops import EXPANDED, IMPORTERS
from treadle.frontends.onnx.ops.microsoft import IN_ONNX_DOMAIN, OPERATORS


def format_operator_table() -> str:
    """Format a row for each importer module, then one for each limit that a docstring states."""
    families: dict[str, list[str]] = defaultdict(list)
    limits: dict[str, list[str]] = defaultdict(list)
    for op_type, importer in sorted(IMPORTERS.items()):
        families[importer.__module__.rpartition(".")[2].capitalize()].append(op_type)
        if importer.__doc__:
            limits[importer.__doc__].append(op_type)
    for op_type, operator in sorted(OPERATORS.items()):
        if operator.importer.__doc__:
            limits[operator.importer.__doc__].append(f"com.microsoft.{op_type}")
    rows = [
        *sorted(families.items()),
        ("By ONNX's function body", sorted(EXPANDED)),
        ("`com.microsoft`", sorted(OPERATORS)),
        ("ONNX Runtime's, in ONNX's domain", sorted(IN_ONNX_DOMAIN)),
    ]
    lines = [
        "| Family | Operators |",
        "|---|---|",
        *(f"| {family} | {', '.join(op_types)} |" for family, op_types in rows),
        "",
        "| Operator | Limit |",
        "|---|---|",
        *(f"| {', '.join(op_types)} | {limit} |" for limit, op_types in limits.items()),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(format_operator_table())
