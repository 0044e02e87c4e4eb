"""Assigns a backend to each node."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from treadle.backends.builtin import get_backend_layouts
from treadle.backends.measured import Times, reassign_by_times
from treadle.backends.members import BackendMap, create_backends
from treadle.backends.subgraph import Node
from treadle.dialects import graph
from treadle.dialects.backend import (
    BACKEND_ATTRIBUTE,
    LAYOUTS,
    NODE_NAME,
    get_body_blocks,
    is_constant,
)
from treadle.dialects.program import get_entry_function
from treadle.errors import OptionError, UnsupportedError
from treadle.options import Options


@dataclass(frozen=True)
class AssignBackendsPass(ModulePass):
    """Name each node, and assign it to the first of `backends` that supports it.

    `ops` overrides that by op type, and `nodes` overrides both by name. A branch or a loop is
    assigned to the backend of its nodes if they all have the same, and otherwise to `builtin`.

    Before, with `ops="graph.exp=numpy"`:
        %e = graph.exp %x
        %y = graph.neg %e

    After:
        %e = graph.exp %x attributes {node = "e", backend = "numpy"}
        %y = graph.neg %e attributes {node = "y", backend = "native"}
    """

    name = "assign-backends"
    backends: tuple[str, ...] = ("native",)
    ops: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        keywords = {"backends": self.backends, "op_backends": self.ops, "node_backends": self.nodes}
        options = Options.from_keywords(keywords)
        check_overrides(name_nodes(op), options)
        assign_backends(op, create_backends(options), options)


def _list_nodes(block: Block) -> list[Node]:
    """Omits constants, which have no backend, and `BindOp`s, which the block's executor runs."""
    ops = list(block.ops)[:-1]
    return [Node(op) for op in ops if not (is_constant(op) or isinstance(op, graph.BindOp))]


def _list_nested_nodes(node: Node) -> list[Node]:
    return [inner for block in get_body_blocks(node.op) for inner in _list_nodes(block)]


def _walk_nodes(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _walk_nodes(_list_nested_nodes(node))


def name_nodes(module: ModuleOp) -> list[Node]:
    """Return all nodes. Name an unnamed node after its first result, or its type and index."""
    nodes = list(_walk_nodes(_list_nodes(get_entry_function(module).body.block)))
    used_names = {node.name for node in nodes}
    for index, node in enumerate(nodes):
        if not node.name:
            stem = node.outputs[0].name_hint if node.outputs else None
            numbered = (f"{stem or node.op_type}_{number}" for number in count(index))
            unique_name = (
                stem
                if stem and stem not in used_names
                else next(n for n in numbered if n not in used_names)
            )
            node.op.attributes[NODE_NAME] = StringAttr(unique_name)
            used_names.add(unique_name)
    return nodes


def check_overrides(nodes: Sequence[Node], options: Options) -> None:
    types, names = {node.op_type for node in nodes}, {node.name for node in nodes}
    _check_known(options.op_backends or (), types, "op_backends", "has the type")
    _check_known(options.node_backends or (), names, "node_backends", "is called")


def _check_known(requested: Collection[str], known: set[str], option: str, relation: str) -> None:
    for name in (name for name in requested if name not in known):
        suggestion = "".join(f"; did you mean {x!r}?" for x in get_close_matches(name, known, n=1))
        raise OptionError(f"no node {relation} {name!r}{suggestion}", f"option {option}")


def assign_backends(
    module: ModuleOp, backends: BackendMap, options: Options, times: Times | None = None
) -> None:
    """`times` defaults to the contents of the file `options.times`."""
    assigner, body = _Assigner(backends, options), get_entry_function(module).body.block
    for node in _list_nodes(body):
        assigner.assign(node, None)
    if errors := assigner.errors:
        lines = "".join(f"\n  {error}" for error in errors)
        raise UnsupportedError(f"no backend can run {len(errors)} of the nodes:{lines}")
    layouts = get_backend_layouts(backends).items()
    module.attributes[LAYOUTS] = DictionaryAttr(
        {name: ArrayAttr(map(StringAttr, names)) for name, names in layouts}
    )
    if options.times and not times:
        times = Times.read(options.times)
    if times:
        _check_known(
            times.nodes, {x.name for x in _walk_nodes(_list_nodes(body))}, "times", "is called"
        )
        reassign_by_times(body, times, assigner.list_candidates)


class _Assigner:
    def __init__(self, backends: BackendMap, options: Options) -> None:
        self._backends, self._options = backends, options
        self._preferred = list(backends)[: len(options.preferred)]
        self._unconstrained: set[Operation] = set()
        self.errors: list[str] = []

    def assign(self, node: Node, inherited: str | None) -> str | None:
        """Return the backend assigned to `node`. `inherited` is the enclosing op's override."""
        by_type = (self._options.op_backends or {}).get(node.op_type, inherited)
        override = (self._options.node_backends or {}).get(node.name, by_type)
        if get_body_blocks(node.op):
            inner_backends = {self.assign(inner, override) for inner in _list_nested_nodes(node)}
            allowed = [override] if override else self._preferred
            assigned, rejections = self._find_backend(
                node, [x for x in allowed if inner_backends <= {x}]
            )
        else:
            assigned, rejections = self._find_backend(
                node, [override] if override else self._preferred
            )
        if assigned:
            node.op.attributes[BACKEND_ATTRIBUTE] = StringAttr(assigned)
        elif rejections and (override or not get_body_blocks(node.op)):
            reasons = "".join(f"\n    {name}: {reason}" for name, reason in rejections.items())
            self.errors.append(f"{node.place}:{reasons}")
        if not override:
            self._unconstrained.add(node.op)
        return assigned

    def _find_backend(self, node: Node, names: Sequence[str]) -> tuple[str | None, dict[str, str]]:
        rejections: dict[str, str] = {}
        for name in names:
            if (reason := self._backends[name].refusal(node)) is None:
                return name, rejections
            rejections[name] = reason
        return None, rejections

    def list_candidates(self, node: Node) -> list[str]:
        """Return the backends that profile-guided assignment may choose for `node`."""
        if not all(inner.op in self._unconstrained for inner in _walk_nodes([node])):
            return []
        return [name for name in self._preferred if self._backends[name].refusal(node) is None]
