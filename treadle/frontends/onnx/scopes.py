"""Name scopes, and the reasons why nodes could not be imported."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field

from onnx import AttributeProto, NodeProto, TensorProto

from treadle.errors import UnsupportedError
from treadle.frontends.onnx.node import Value

type ScopeValue = Value | TensorProto | None


@dataclass
class ImportFailures:
    refusals: dict[str, str] = field(default_factory=dict)
    """Why each unsupported node cannot be compiled, keyed by node location."""
    needs_specialization: dict[str, str] = field(default_factory=dict)
    """Why each other node can be compiled only when specialized to `sizes` and `values`."""
    sizes: set[str] = field(default_factory=set)
    values: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.refusals or self.needs_specialization)

    def add(self, others: ImportFailures) -> None:
        self.refusals |= others.refusals
        self.needs_specialization |= others.needs_specialization
        self.sizes |= others.sizes
        self.values |= others.values

    def __str__(self) -> str:
        reasons = self.refusals or self.needs_specialization
        lines = "".join(f"\n  {location}: {reason}" for location, reason in reasons.items())
        when = "" if self.refusals else " ahead of a call"
        return f"cannot compile {len(reasons)} of the nodes{when}:{lines}"


class SubgraphError(UnsupportedError):
    """Some nodes of a branch or of a loop's body could not be imported."""

    def __init__(self, obstacles: ImportFailures) -> None:
        super().__init__(str(obstacles))
        self.obstacles = obstacles


@dataclass
class Scope:
    """The graph, one of its subgraphs, or one call of a function."""

    opset: int | None
    values: MutableMapping[str, ScopeValue]
    """An initializer is read when first used. None represents an omitted optional input."""
    obstacles: ImportFailures
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    caller: str = ""
    in_function: bool = False
    in_standard_body: bool = False
    """Whether this is an ONNX function body, whose nodes are not reported to the user."""
    failed_outputs: set[str] = field(default_factory=set)
    """Names of the outputs of nodes that could not be imported."""

    def place(self, index: int, node: NodeProto) -> str:
        if self.in_standard_body:
            return self.caller
        name = f"'{node.name}'" if node.name else index
        return f"node {name} ({node.op_type})" + (self.caller and f" in {self.caller}")

    def resolve(self, node: NodeProto) -> NodeProto:
        """Return `node` with attribute references replaced by the caller's attributes."""
        if not (self.in_function and any(item.ref_attr_name for item in node.attribute)):
            return node
        resolved = NodeProto()
        resolved.CopyFrom(node)
        resolved.ClearField("attribute")
        for item in node.attribute:
            value = self.attributes.get(item.ref_attr_name) if item.ref_attr_name else item
            if value is not None:
                resolved.attribute.append(value)
                resolved.attribute[-1].name = item.name
        return resolved
