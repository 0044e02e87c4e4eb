"""Makes a failing trial smaller for as long as it fails in the same way."""

from dataclasses import replace

from schedules import compute_expected_outputs
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.dialects.func import ReturnOp
from xdsl.rewriter import Rewriter

from treadle.dialects import graph
from treadle.dialects.context import create_context
from treadle.dialects.interpreter import Interpreter, bind_sizes
from treadle.dialects.program import (
    INPUT_NAMES,
    INPUT_RANGES,
    OUTPUT_NAMES,
    OVERWRITES,
    SIZE_HINTS,
    collect_size_symbols,
    get_entry_function,
    get_input_names,
    get_op_variables,
    get_return_op,
    walk_tensor_ops,
)
from treadle.dialects.types import spec_of
from treadle.errors import TreadleError
from treadle.passes.manager import PassManager


def shrink(trial, failure):
    """Return the smallest trial found that fails like `trial`, and its failure."""
    for strategy in (
        _keep_one_call,
        _drop_outputs,
        *[_return_intermediates, _replace_values_with_inputs, _bypass_ops] * 2,
        _drop_settings,
    ):
        index = 0
        while index < len(candidates := [*strategy(trial)]):
            candidate = _build_if_valid(candidates[index])
            if candidate and (new_failure := candidate.run()) and new_failure.kind == failure.kind:
                trial, failure = candidate, new_failure
                index = 0 if strategy is _return_intermediates else index
            else:
                index += 1
    seeded = _build_if_valid(lambda: replace(trial, calls=[trial.seeded_inputs()], draw_count=0))
    if seeded and (new_failure := seeded.run()) and new_failure.kind == failure.kind:
        return seeded, new_failure
    return trial, failure


def _build_if_valid(build_trial):
    """Return `build_trial()`, or None if it is not a valid program."""
    try:
        trial = build_trial()
        PassManager(create_context(), trial.module)
        compute_expected_outputs(trial.module, trial.calls[0])
    except TreadleError, LookupError, ValueError:
        return None
    return trial


# Each strategy yields functions that build a smaller trial.


def _keep_one_call(trial):
    for index in range(len(trial.calls)) if len(trial.calls) > 1 else ():
        yield lambda n=index: replace(
            trial, calls=[trial.calls[n]], draw_count=int(trial.is_draw(n))
        )


def _drop_settings(trial):
    for name in trial.settings:
        settings = {key: value for key, value in trial.settings.items() if key != name}
        yield lambda settings=settings: replace(trial, settings=settings)
    for name in get_entry_function(trial.module).attributes.keys() & {
        INPUT_RANGES,
        SIZE_HINTS,
        OVERWRITES,
    }:
        yield _defer_edit(trial, lambda editor, name=name: editor.entry.attributes.pop(name))


def _drop_outputs(trial):
    count = len(get_return_op(get_entry_function(trial.module)).operands)
    for dropped in range(count) if count > 1 else ():
        yield _defer_edit(trial, lambda editor, n=dropped: editor.drop_output(n))


def _return_intermediates(trial):
    entry = get_entry_function(trial.module)
    for index, value in enumerate(_list_values(entry)):
        if value.owner.parent is entry.body.block and [value] != [*get_return_op(entry).operands]:
            yield _defer_edit(trial, lambda editor, n=index: editor.set_outputs([editor.values[n]]))


def _replace_values_with_inputs(trial):
    entry = get_entry_function(trial.module)
    for index, value in reversed([*enumerate(_list_values(entry))]):
        is_scalar = isinstance(value.owner, graph.ConstantOp) and value.owner.array.size == 1
        is_plain = all(isinstance(dim, int) or dim.factor for dim in spec_of(value).shape)
        if value.owner.parent is entry.body.block and is_plain and not is_scalar:
            yield _defer_edit(
                trial, lambda editor, n=index: editor.replace_with_input(editor.values[n])
            )


def _bypass_ops(trial):
    for index, value in enumerate(_list_values(get_entry_function(trial.module))):
        for operand, x in enumerate(value.owner.operands):
            if x.type == value.type:
                yield _defer_edit(trial, lambda editor, n=index, k=operand: editor.bypass(n, k))


def _list_values(entry):
    return [value for op in walk_tensor_ops(entry.body.block) for value in op.results]


def _defer_edit(trial, change):
    def build_trial():
        editor = _TrialEditor(trial)
        change(editor)
        return editor.finish()

    return build_trial


class _TrialEditor:
    """A mutable copy of a trial."""

    def __init__(self, trial):
        self.trial, self.module = trial, trial.module.clone()
        self.entry = get_entry_function(self.module)
        self.values = _list_values(self.entry)
        self.names = dict(zip(self.entry.args, get_input_names(self.entry), strict=True))
        self.arrays = dict(zip(self.entry.args, trial.calls[0], strict=True))

    def set_outputs(self, outputs):
        Rewriter.replace_op(get_return_op(self.entry), ReturnOp(*outputs))
        self.entry.attributes.pop(OUTPUT_NAMES, None)
        self.entry.attributes.pop(OVERWRITES, None)

    def drop_output(self, index):
        self.set_outputs(
            [y for n, y in enumerate(get_return_op(self.entry).operands) if n != index]
        )

    def replace_with_input(self, value):
        inputs = self.trial.calls[0]
        array = Interpreter(bind_sizes(self.entry.args, inputs)).trace(self.entry, inputs)[value]
        x = self.entry.body.block.insert_arg(value.type, len(inputs))
        free = (f"x{n}" for n in range(len(inputs) + 1) if f"x{n}" not in self.names.values())
        self.arrays[x], self.names[x] = array.copy(), next(free)
        value.replace_all_uses_with(x)

    def bypass(self, index, operand):
        value = self.values[index]
        value.replace_all_uses_with(value.owner.operands[operand])

    def finish(self):
        entry, sizes = self.entry, set()
        for op in reversed([*walk_tensor_ops(entry.body.block)]):
            is_bound = isinstance(op, graph.BindOp) and op.variable.data in sizes
            if is_bound or op is op.parent.last_op or any(x.uses for x in op.results):
                sizes |= get_op_variables(op)
            else:
                op.parent.erase_op(op)
        for x in reversed(entry.args) if OVERWRITES not in entry.attributes else ():
            others = [other for other in entry.args if other is not x]
            if not x.uses and sizes & {*collect_size_symbols([x])} <= {
                *collect_size_symbols(others)
            }:
                entry.body.block.erase_arg(x)
        entry.update_function_type()
        names = [self.names[x] for x in entry.args]
        entry.attributes[INPUT_NAMES] = ArrayAttr(map(StringAttr, names))
        if ranges := entry.attributes.get(INPUT_RANGES):
            kept = {name: bounds for name, bounds in ranges.data.items() if name in names}
            entry.attributes[INPUT_RANGES] = DictionaryAttr(kept)
        return replace(self.trial, module=self.module, calls=[[self.arrays[x] for x in entry.args]])
