/* The Python entry point: checks the arguments, allocates the outputs and runs the program. */
#include "blocks.h"
#include "python_abi.h"
#include "team.h"
#include "treadle.h"

#include <stdbool.h>
#include <string.h>

enum {
  ALIGNED_OUTPUT_BYTES = 4096, /* Smaller outputs come from NumPy's faster allocator. */
  LONG_CALL_CYCLES = 50000,    /* Shorter calls keep the GIL, which is slow to reacquire. */
  ITERATION_CYCLES = 100,      /* The cost of one loop iteration, excluding its kernels. */
  CLOCK_CYCLES = 1000 * 1000,  /* The interval at which a loop reads the clock. */
  SIGNAL_PERIOD_MS = 100,      /* Signal handlers need the GIL, so they cannot run often. */
};

/* loader.py mirrors these two structures and fills them in. Saved programs carry a build of this
   file, so the only compatible change is a field at the end of struct program. */
struct port {
  PyObject *dtype;
  int64_t item_bytes, rank;
  const int64_t *shape; /* Of an input: an extent, or ~k for symbol k. */
  bool takes_float;
  int64_t overwrites; /* Of an output: the index of the input that it aliases, or -1. */
};

/* The accumulated time of one kernel, which is identified by an address within its launcher. */
struct kernel_clock {
  void *launcher;
  int64_t launches, nanoseconds;
};

struct program {
  treadle_measure_function *measure;
  treadle_run_function *run;
  void *weights;
  const struct port *inputs, *outputs;
  int64_t input_count, output_count, symbol_count, measure_count, threads;
  bool data_sized;
  PyObject *raise_fault, *raise_negative_extent, *call_external;
  void *reserved; /* The runtimes in saved files may use it. */
  struct kernel_clock *clocks; /* If calls are timed: zeroed, and at least one for each kernel. */
};

struct call {
  struct treadle_runtime runtime;
  const struct program *program;
  const struct treadle_team *team;
  double cycles, cycles_at_clock;
  int64_t signals_checked_ms;
  void *thread_state; /* Set once the GIL is released. */
};

static void **numpy;

/* Returns whether `object` matches `port` exactly, and binds its symbolic dimensions in `sizes`. */
static bool match_argument(const struct port *port, PyObject *object, int64_t *sizes) {
  const PyArrayObject *array = (PyArrayObject *)object;
  const int layout = NPY_C_CONTIGUOUS | NPY_ALIGNED;
  if (object->type != PyArray_Type || array->rank != port->rank) return false;
  if ((array->flags & layout) != layout) return false;
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t expected = port->shape[axis];
    if (expected < 0) {
      if (sizes[~expected] < 0) sizes[~expected] = array->shape[axis];
      expected = sizes[~expected];
    }
    if (array->shape[axis] != expected) return false;
  }
  return array->dtype == port->dtype || PyArray_EquivTypes(array->dtype, port->dtype);
}

static void destroy_output(PyObject *capsule) {
  treadle_recycle_block(PyCapsule_GetPointer(capsule, NULL));
}

/* NumPy allocates the buffer if `data` is null. */
static PyObject *new_array(const struct port *port, const int64_t *shape, void *data) {
  Py_IncRef(port->dtype);
  return PyArray_NewFromDescr(PyArray_Type, port->dtype, port->rank, shape, NULL, data,
                              data ? NPY_WRITEABLE : 0, NULL);
}

static PyObject *new_output(const struct program *program, int64_t index, const int64_t *shape) {
  const struct port *port = &program->outputs[index];
  int64_t bytes = port->item_bytes;
  for (int64_t axis = 0; axis < port->rank; axis++) {
    if (shape[axis] < 0)
      return PyObject_CallFunction(program->raise_negative_extent, "lll", index, axis, shape[axis]);
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) return PyErr_NoMemory();
  }
  if (bytes < ALIGNED_OUTPUT_BYTES) return new_array(port, shape, NULL);

  struct block *block = treadle_take_block(bytes, false);
  if (!block) return PyErr_NoMemory();
  PyObject *owner = PyCapsule_New(block, NULL, destroy_output);
  if (!owner) {
    treadle_free_blocks(block);
    return NULL;
  }
  PyObject *array = new_array(port, shape, block->data);
  if (array) PyArray_SetBaseObject(array, owner);
  else Py_DecRef(owner);
  return array;
}

static int64_t get_nbytes(const struct port *port, PyObject *object) {
  int64_t bytes = port->item_bytes;
  for (int axis = 0; axis < port->rank; axis++) bytes *= ((PyArrayObject *)object)->shape[axis];
  return bytes;
}

/* Returns whether input `index` is a writable array that overlaps no other input. */
static bool may_overwrite(const struct program *program, PyObject *const *inputs, int64_t index) {
  const PyArrayObject *array = (PyArrayObject *)inputs[index];
  if (inputs[index]->type != PyArray_Type || !(array->flags & NPY_WRITEABLE)) return false;
  const char *end = array->data + get_nbytes(&program->inputs[index], inputs[index]);
  for (int64_t i = 0; i < program->input_count; i++) {
    if (i == index || inputs[i]->type != PyArray_Type) continue;
    const char *other = ((PyArrayObject *)inputs[i])->data;
    if (other < end && array->data < other + get_nbytes(&program->inputs[i], inputs[i]))
      return false;
  }
  return true;
}

/* An output that aliases an input is that input if it may be overwritten, or else a copy of it. */
static PyObject *prepare_output(const struct program *program, int64_t index, const int64_t *shape,
                                PyObject *const *inputs, void **args) {
  const struct port *port = &program->outputs[index];
  if (port->overwrites >= 0 && may_overwrite(program, inputs, port->overwrites)) {
    Py_IncRef(inputs[port->overwrites]);
    return inputs[port->overwrites];
  }
  PyObject *array = new_output(program, index, shape);
  if (array && port->overwrites >= 0)
    args[port->overwrites] =
        memcpy(((PyArrayObject *)array)->data, args[port->overwrites], get_nbytes(port, array));
  return array;
}

/* Returns the only output or a tuple of all outputs, and stores their data pointers in `args`. */
static PyObject *new_outputs(const struct program *program, const int64_t *shapes,
                             PyObject *const *inputs, void **args) {
  void **data = args + program->input_count;
  PyObject *tuple = NULL;
  if (program->output_count != 1 && !(tuple = PyTuple_New(program->output_count))) return NULL;
  for (int64_t i = 0; i < program->output_count; shapes += program->outputs[i++].rank) {
    PyObject *array = prepare_output(program, i, shapes, inputs, args);
    if (!array) {
      Py_DecRef(tuple);
      return NULL;
    }
    data[i] = ((PyArrayObject *)array)->data;
    if (!tuple) return array;
    PyTuple_SetItem(tuple, i, array);
  }
  return tuple;
}

/* Replaces each output whose actual shape is smaller than its allocation. Consumes `outputs`. */
static PyObject *trim_outputs(const struct program *program, PyObject *outputs,
                              const int64_t *shapes) {
  for (int64_t i = 0; i < program->output_count; shapes += program->outputs[i++].rank) {
    const struct port *port = &program->outputs[i];
    PyObject *oversized = program->output_count == 1 ? outputs : PyTuple_GetItem(outputs, i);
    const PyArrayObject *filled = (PyArrayObject *)oversized;
    if (!port->rank || !memcmp(filled->shape, shapes, port->rank * sizeof *shapes)) continue;
    PyObject *exact = new_output(program, i, shapes);
    if (exact) memcpy(((PyArrayObject *)exact)->data, filled->data, get_nbytes(port, exact));
    if (!exact || oversized == outputs) {
      Py_DecRef(outputs);
      return exact;
    }
    PyTuple_SetItem(outputs, i, exact);
  }
  return outputs;
}

static void add_cycles(struct call *call, double cycles) {
  call->cycles += cycles;
  if (call->cycles > LONG_CALL_CYCLES && !call->thread_state)
    call->thread_state = PyEval_SaveThread();
}

static void acquire_gil(struct call *call) {
  if (call->thread_state) PyEval_RestoreThread(call->thread_state);
  call->thread_state = NULL;
}

static void parallel_for(struct treadle_runtime *runtime, treadle_kernel kernel, void **buffers,
                         const int64_t *sizes, int64_t tiles, int64_t cycles_per_tile) {
  struct call *call = (struct call *)runtime;
  add_cycles(call, (double)tiles * cycles_per_tile);
  if (call->team)
    treadle_team_for(call->team, runtime, kernel, buffers, sizes, tiles, cycles_per_tile);
  else treadle_parallel_for(runtime, kernel, buffers, sizes, tiles, cycles_per_tile);
}

static void timed_parallel_for(struct treadle_runtime *runtime, treadle_kernel kernel,
                               void **buffers, const int64_t *sizes, int64_t tiles,
                               int64_t cycles_per_tile) {
  /* Never a tail call, since `buffers` is on the launcher's stack. */
  void *launcher = __builtin_return_address(0);
  struct kernel_clock *clock = ((struct call *)runtime)->program->clocks;
  while (clock->launcher && clock->launcher != launcher) clock++;
  clock->launcher = launcher;
  int64_t start = now_ns();
  parallel_for(runtime, kernel, buffers, sizes, tiles, cycles_per_tile);
  clock->nanoseconds += now_ns() - start;
  clock->launches++;
}

static int32_t call_external(struct treadle_runtime *runtime, int64_t number, void **buffers,
                             const int64_t *extents) {
  struct call *call = (struct call *)runtime;
  acquire_gil(call);
  PyObject *none = PyObject_CallFunction(call->program->call_external, "lll", number,
                                         (intptr_t)buffers, (intptr_t)extents);
  Py_DecRef(none);
  return !none;
}

/* Runs Python's signal handlers, so that Ctrl-C can interrupt an infinite loop. */
static int32_t poll_signals(struct treadle_runtime *runtime) {
  struct call *call = (struct call *)runtime;
  add_cycles(call, ITERATION_CYCLES);
  if (call->cycles < call->cycles_at_clock + CLOCK_CYCLES) return 0;
  call->cycles_at_clock = call->cycles;
  int64_t now_ms = now_ns() / 1000000;
  if (!call->signals_checked_ms) call->signals_checked_ms = now_ms;
  if (now_ms < call->signals_checked_ms + SIGNAL_PERIOD_MS) return 0;
  call->signals_checked_ms = now_ms;
  acquire_gil(call);
  return PyErr_CheckSignals();
}

/* Runs in an arena that no other call is using. Returns false with an exception set. */
static bool run(struct program *program, void **args, const int64_t *sizes, int64_t *measures,
                const struct treadle_team *team) {
  struct block *arena = NULL;
  int64_t arena_bytes = measures[0], scratch_bytes = measures[1], bytes;
  if (arena_bytes < 0 || scratch_bytes < 0 ||
      __builtin_mul_overflow(treadle_padded(scratch_bytes), program->threads, &bytes) ||
      __builtin_add_overflow(treadle_padded(arena_bytes), bytes, &bytes) ||
      !(arena = treadle_take_arena(bytes, program))) {
    PyErr_NoMemory();
    return false;
  }
  args[program->input_count + program->output_count] = arena->data;
  args[program->input_count + program->output_count + 1] = program->weights;
  struct call call = {.runtime = {.parallel_for = program->clocks ? timed_parallel_for
                                                                  : parallel_for,
                                  .call = call_external,
                                  .poll = poll_signals,
                                  .settle = treadle_settle,
                                  .extents = measures + 2,
                                  .threads = program->threads,
                                  .scratch = arena->data + treadle_padded(arena_bytes),
                                  .scratch_stride = treadle_padded(scratch_bytes)},
                      .program = program,
                      .team = team};
  int32_t status = program->run(&call.runtime, args, sizes);
  acquire_gil(&call);
  treadle_release_arena(arena, bytes);

  if (status > 0)
    PyObject_CallFunction(program->raise_fault, "ill", status, call.runtime.fault_value,
                          call.runtime.fault_limit);
  return status == 0;
}

static PyObject *return_not_implemented(void) {
  Py_IncRef(&_Py_NotImplementedStruct);
  return &_Py_NotImplementedStruct;
}

static PyObject *try_call(PyObject *self, PyObject *const *arguments, intptr_t count) {
  struct program *program = PyCapsule_GetPointer(self, NULL);
  if (count != program->input_count) return return_not_implemented();

  void *args[count + program->output_count + 2];
  double floats[count + 1]; /* C has no empty arrays. */
  int64_t sizes[program->symbol_count + 1], measures[program->measure_count];
  for (int64_t k = 0; k < program->symbol_count; k++) sizes[k] = -1;
  for (intptr_t i = 0; i < count; i++) {
    if (match_argument(&program->inputs[i], arguments[i], sizes)) {
      args[i] = ((PyArrayObject *)arguments[i])->data;
    } else if (program->inputs[i].takes_float && arguments[i]->type == &PyFloat_Type) {
      floats[i] = PyFloat_AsDouble(arguments[i]);
      args[i] = &floats[i];
    } else {
      return return_not_implemented();
    }
  }

  program->measure(sizes, measures);
  if (measures[0] < 0) return PyErr_NoMemory();
  PyObject *outputs = new_outputs(program, measures + 2, arguments, args);
  if (outputs && run(program, args, sizes, measures, NULL))
    return program->data_sized ? trim_outputs(program, outputs, measures + 2) : outputs;
  Py_DecRef(outputs);
  return NULL;
}

/* Takes integers: the team's address or 0, the sizes, then the address of each input and output.
   Nothing is checked, so the caller must know that every buffer has its port's type and shape. */
static PyObject *call_by_address(PyObject *self, PyObject *const *arguments, intptr_t count) {
  struct program *program = PyCapsule_GetPointer(self, NULL);
  int64_t buffers = program->input_count + program->output_count;
  if (count != 1 + program->symbol_count + buffers) return return_not_implemented();
  void *args[buffers + 2], *team = PyLong_AsVoidPtr(*arguments++);
  int64_t sizes[program->symbol_count + 1], measures[program->measure_count];
  for (int64_t k = 0; k < program->symbol_count; k++) sizes[k] = PyLong_AsLongLong(*arguments++);
  for (int64_t i = 0; i < buffers; i++) args[i] = PyLong_AsVoidPtr(*arguments++);
  program->measure(sizes, measures);
  if (!run(program, args, sizes, measures, team)) return NULL;
  if (!program->data_sized) return PyBool_FromLong(1);
  PyObject *extents = PyTuple_New(program->measure_count - 2);
  for (int64_t i = 2; extents && i < program->measure_count; i++)
    PyTuple_SetItem(extents, i - 2, PyLong_FromLongLong(measures[i]));
  return extents;
}

/* `self` is that of the program's try_call. */
PyObject *treadle_bind_by_address(PyObject *self) {
  static PyMethodDef definition = {"call_by_address", call_by_address, METH_FASTCALL, NULL};
  return PyCFunction_NewEx(&definition, self, NULL);
}

static void destroy_program(PyObject *capsule) {
  treadle_free_arenas_of(PyCapsule_GetPointer(capsule, NULL));
  Py_DecRef(PyCapsule_GetContext(capsule));
}

/* Returns the program's try_call. `owner` holds the program and all that it points to, and is
   kept alive for as long as the result is. */
PyObject *treadle_bind(struct program *program, PyObject *owner, PyObject *numpy_api) {
  static PyMethodDef definition = {
      "try_call", try_call, METH_FASTCALL,
      "Run the program, or return NotImplemented unless the arguments match it exactly."};
  if (!(numpy = PyCapsule_GetPointer(numpy_api, NULL))) return NULL;
  PyObject *self = PyCapsule_New(program, NULL, destroy_program);
  if (!self) return NULL;
  Py_IncRef(owner);
  PyCapsule_SetContext(self, owner);
  PyObject *function = PyCFunction_NewEx(&definition, self, NULL);
  Py_DecRef(self);
  return function;
}
