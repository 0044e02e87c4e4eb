"""From the affine level to machine code, through `mlir-opt`, `mlir-translate` and `clang`."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.passes import ModulePass

from treadle.dialects.program import get_module_functions
from treadle.dialects.upstream import FunctionConstantOp
from treadle.errors import UnsupportedError
from treadle.lowering.generic import format_generic_form
from treadle.lowering.interface import Interface
from treadle.lowering.linkage import is_exported
from treadle.runtime.artifact import Artifact
from treadle.runtime.target import find_target, list_clang_flags
from treadle.runtime.threads import get_usable_cpus
from treadle.runtime.toolchain import Toolchain, find_toolchain
from treadle.runtime.workspace import Command, Workspace, run_tools

_CONVERSIONS = (
    "lower-affine",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",  # LLVM 21 needs it for `vector.broadcast`.
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)
_CLANG_FLAGS = (
    *("-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"),
    *("-ffp-contract=off", "-fPIC", "-Wno-override-module"),
    # LLVM 22 folds a masked load into its user, which may then read the lanes that are masked off.
    *("-mllvm", "-disable-spill-fusing"),
)
_OPS_PER_PART = 400
"""Fewer ops than this compile in less time than it takes to start three more processes."""


def _format_input(ops: Sequence[Operation]) -> str:
    """Omit a default flag that conda-forge's MLIR 21 confuses with `#arith.fastmath<none>`."""
    return format_generic_form(ops).replace(", fastmathFlags = #llvm.fastmath<none>", "")


def _make_opt_command(tools: Toolchain, *flags: str) -> Command:
    pipeline = f"--pass-pipeline=builtin.module({','.join(_CONVERSIONS)})"
    return [tools.mlir_opt, pipeline, "--mlir-disable-threading", *flags]


def _make_translate_commands(tools: Toolchain, *flags: str) -> list[Command]:
    return [_make_opt_command(tools), [tools.mlir_translate, "--mlir-to-llvmir", *flags]]


def _make_compile_commands(tools: Toolchain, *flags: str) -> list[Command]:
    return [*_make_translate_commands(tools), [tools.clang, *flags, "-x", "ir", "-"]]


def emit_llvm_dialect(module: ModuleOp) -> str:
    return run_tools(_make_opt_command(find_toolchain()), input=_format_input([module]))


def emit_llvm_ir(module: ModuleOp) -> str:
    """Return the LLVM IR that clang receives."""
    return run_tools(*_make_translate_commands(find_toolchain()), input=_format_input([module]))


def emit_assembly(module: ModuleOp, target: str = "host") -> str:
    """Return assembly for `target`, which may differ from the host."""
    machine = find_target(target)
    flags = (*_CLANG_FLAGS, *list_clang_flags(target), f"--target={machine.architecture}-linux-gnu")
    commands = _make_compile_commands(find_toolchain(), *flags, "-S", "-o", "-")
    return run_tools(*commands, input=_format_input([module]))


def build_artifact(module: ModuleOp, target: str = "host") -> Artifact:
    """Compile the output of convert-loop-to-affine, in parallel where that is profitable."""
    interface, machine, tools = Interface.of(module), find_target(target), find_toolchain()
    if machine.architecture != platform.machine():
        raise UnsupportedError(
            f"cannot link code for {target} on this {platform.machine()} machine; "
            "`--emit asm` works for every target"
        )
    flags = (*_CLANG_FLAGS, *list_clang_flags(target))
    parts = list(_split_module(module, len(get_usable_cpus())))
    with Workspace() as workspace:
        if len(parts) == 1:  # One clang invocation both compiles and links.
            sources = [workspace.folder / "program.ll"]
            pipelines = [_make_translate_commands(tools, "-o", str(sources[0]))]
        else:
            sources = [workspace.folder / f"part{number}.o" for number in range(len(parts))]
            pipelines = [_make_compile_commands(tools, *flags, "-c", "-o", str(x)) for x in sources]
        started = [
            workspace.start(*commands, input=_format_input(part))
            for commands, part in zip(pipelines, parts, strict=True)
        ]
        for finish in started:
            finish()
        library = tools.link_library(sources, [*flags, "-nostdlib"])
    return Artifact(interface.signature, library, interface.weights)


def _split_module(module: ModuleOp, core_count: int) -> Iterator[list[func.FuncOp]]:
    """Split `module` into compilation units of about equal size, each export in exactly one."""
    functions = get_module_functions(module)
    sizes, callees = {}, {}
    for name, function in functions.items():
        ops = list(function.walk())
        sizes[name], callees[name] = len(ops), list(filter(None, map(_get_callee, ops)))
    exports = dict.fromkeys(name for name in functions if is_exported(functions[name]))

    def list_closure(name: str) -> list[str]:
        """Return `name` and its internal callees, once for each call: LLVM inlines them."""
        return [
            name,
            *(x for callee in callees[name] if callee not in exports for x in list_closure(callee)),
        ]

    costs = {name: sum(sizes[x] for x in list_closure(name)) for name in exports}
    count = max(1, min(core_count, len(exports), sum(costs.values()) // _OPS_PER_PART))
    parts: list[list[str]] = [[] for _ in range(count)]
    for name in sorted(exports, key=lambda name: -costs[name]):
        min(parts, key=lambda part: sum(costs[x] for x in part)).append(name)
    for part in parts:
        defined = dict.fromkeys(x for name in part for x in list_closure(name))
        declared = dict.fromkeys(x for name in defined for x in callees[name] if x not in defined)
        yield [functions[name] for name in defined] + [
            _declare_function(functions[x]) for x in declared
        ]


def _get_callee(op: Operation) -> str | None:
    if isinstance(op, func.CallOp):
        return op.callee.root_reference.data
    return op.value.root_reference.data if isinstance(op, FunctionConstantOp) else None


def _declare_function(function: func.FuncOp) -> func.FuncOp:
    type = function.function_type
    return func.FuncOp.external(function.sym_name.data, type.inputs.data, type.outputs.data)


@dataclass(frozen=True)
class ConvertToLLVMPass(ModulePass):
    """Shows what `mlir-opt`'s stock conversions make of the affine level.

        %2 = math.fma %0, %0, %1 : f32    ->    %2 = "llvm.intr.fma"(%0, %0, %1) ...

    It parses their output, which is slow; `build_artifact` pipes the text on instead.
    """

    name = "convert-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        conversion = _make_opt_command(find_toolchain(), "--mlir-print-op-generic")
        text = run_tools(conversion, input=_format_input([op]))
        # With no dialect loaded, xDSL keeps every op and attribute just as MLIR wrote it.
        bare = Context(allow_unregistered=True)
        bare.load_dialect(Builtin)
        converted = Parser(bare, text).parse_module()
        op.body.detach_block(0)
        converted.body.move_blocks(op.body)
