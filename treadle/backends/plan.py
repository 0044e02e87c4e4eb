"""The partitioning pipeline of all frontends: from nodes to a function that runs partitions."""

from xdsl.dialects.builtin import ModuleOp

from treadle.backends.assign import assign_backends
from treadle.backends.measured import Times
from treadle.backends.members import BackendMap
from treadle.backends.outline import OutlinePartitionsPass
from treadle.backends.permutes import InsertPermutesPass, RemovePermutesPass
from treadle.dialects.context import create_context
from treadle.options import Options


def partition_module(
    module: ModuleOp,
    backends: BackendMap,
    options: Options,
    outline: OutlinePartitionsPass,
    times: Times | None = None,
) -> None:
    assign_backends(module, backends, options, times)
    context = create_context()
    for module_pass in (outline, InsertPermutesPass(), RemovePermutesPass()):
        module_pass.apply(context, module)
