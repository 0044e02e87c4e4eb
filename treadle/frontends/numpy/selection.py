"""The elements under a traced mask."""

from treadle.errors import UnsupportedError
from treadle.frontends.numpy.faults import format_user_location, refusal
from treadle.frontends.numpy.tracer import Tracer


class Selection(Tracer):
    """`x[mask]`, whose length is data-dependent. It stores all elements and the mask."""

    coordinate: int | None = None
    """For a result of `np.nonzero`, the mask axis whose indices the elements are."""

    def __init__(self, elements: Tracer, mask: Tracer, trailing: int) -> None:
        """The flattened `mask` applies to the axis of `elements` that `trailing` axes follow."""
        self.elements, self.mask, self.trailing = elements, mask, trailing
        vars(self).update(owner=elements.owner, dtype=elements.dtype, memory=elements.memory)

    @property
    def ndim(self) -> int:
        return self.elements.ndim

    def __getattr__(self, name: str) -> object:
        if name in ("shape", "_layout"):
            raise self.refusal(f"its {name.strip('_')}")
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} selection>"

    def refusal(self, use: str) -> Exception:
        error = UnsupportedError(
            f"the length of x[mask] depends on the data, so {use} cannot be traced; it allows "
            "ufuncs, reductions, and assignment under the same mask; keep the shape with "
            "np.where(mask, a, b), and count with mask.sum()",
            format_user_location(),
        )
        return refusal(error)
