/* The C entry point: checks the processor and the arguments, allocates an arena and runs the
   program. It is built for the baseline ISA, so that it can reject older processors. */
#define _GNU_SOURCE
#include "standalone.h"
#include "blocks.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { ALIGNMENT = 64, ALIGNED_OUTPUT_BYTES = 4096, MAX_THREADS = 256 };

static _Thread_local char message[1024];
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

const char *treadle_last_failure(void) { return message; }

static int fail(enum treadle_status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  return status;
}

static int fail_check(const char *description, int64_t value, int64_t limit) {
  if (*description != '\1')
    return fail(TREADLE_OUT_OF_BOUNDS,
                "%s: index %" PRId64 " is out of bounds for an axis of size %" PRId64, description,
                value, limit);
  const char *text = description + 1, *placeholder = strstr(text, "{}");
  if (!placeholder) return fail(TREADLE_OUT_OF_BOUNDS, "%s", text);
  return fail(TREADLE_OUT_OF_BOUNDS, "%.*s%" PRId64 "%s", (int)(placeholder - text), text, value,
              placeholder + 2);
}

#ifdef __x86_64__
#include <cpuid.h>

static bool has_feature(const struct treadle_feature *feature) {
  uint32_t words[4], saved = 0, unused;
  __cpuid(1, words[0], words[1], words[2], words[3]);
  if (words[2] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  return (saved & feature->state) == feature->state &&
         __get_cpuid_count(feature->leaf, feature->subleaf, words, words + 1, words + 2, words + 3) &&
         words[feature->word] >> feature->bit & 1;
}
#else
#include <sys/auxv.h>

static bool has_feature(const struct treadle_feature *feature) {
  return getauxval(feature->leaf) >> feature->bit & 1;
}
#endif

static int check_processor(struct treadle_model *model) {
  if (model->runs_here) return TREADLE_OK;
  for (const struct treadle_feature *feature = model->features; feature->name; feature++)
    if (!has_feature(feature))
      return fail(TREADLE_UNSUPPORTED_CPU, "this processor lacks %s", feature->name);
  model->runs_here = true;
  return TREADLE_OK;
}

static int count_bytes(const struct treadle_port *port, const int64_t *shape, int64_t *bytes) {
  *bytes = port->item_bytes;
  for (int64_t axis = 0; axis < port->rank; axis++)
    if (shape[axis] < 0 || __builtin_mul_overflow(*bytes, shape[axis], bytes))
      return fail(TREADLE_BAD_SIZE, "%s: axis %" PRId64 " cannot have size %" PRId64, port->name,
                  axis, shape[axis]);
  return TREADLE_OK;
}

/* Writes each output's size to `bytes`, and its dimensions to `shapes` unless that is null. */
static int compute_output_sizes(const struct treadle_model *model, const int64_t *extents,
                                int64_t *bytes, int64_t *shapes) {
  for (int64_t i = model->input_count; i < model->input_count + model->output_count; i++) {
    const struct treadle_port *port = &model->ports[i];
    int status = count_bytes(port, extents, &bytes[i]);
    if (status) return status;
    if (shapes) {
      *shapes++ = bytes[i] / port->item_bytes;
      shapes = mempcpy(shapes, extents, port->rank * sizeof *extents);
    }
    extents += port->rank;
  }
  return TREADLE_OK;
}

static int measure(struct treadle_model *model, const int64_t *sizes, int64_t *measures,
                   int64_t *bytes, int64_t *shapes) {
  int status = check_processor(model);
  for (int64_t i = 0; !status && i < model->input_count; i++) {
    const struct treadle_port *port = &model->ports[i];
    int64_t shape[port->rank + 1]; /* C has no empty arrays. */
    for (int64_t axis = 0; axis < port->rank; axis++)
      shape[axis] = port->shape[axis] < 0 ? sizes[~port->shape[axis]] : port->shape[axis];
    status = count_bytes(port, shape, &bytes[i]);
  }
  if (status) return status;
  const char *condition = model->broken_condition(sizes);
  if (condition) return fail(TREADLE_BAD_SIZE, "the program requires %s", condition);
  model->measure(sizes, measures);
  if (measures[0] < 0) return fail(TREADLE_BAD_SIZE, "these sizes make a tensor too large");
  return compute_output_sizes(model, measures + 2, bytes, shapes);
}

int treadle_measure_model(struct treadle_model *model, const int64_t *sizes, void *shapes) {
  int64_t measures[model->measure_count], bytes[model->input_count + model->output_count + 1];
  return measure(model, sizes, measures, bytes, shapes);
}

/* Checks the declared range, because generated code omits the bounds checks that it implies. */
static int check_range(const struct treadle_port *port, const char *data, int64_t bytes) {
  int padding_bits = 64 - 8 * port->item_bytes;
  for (int64_t offset = 0; offset < bytes; offset += port->item_bytes) {
    uint64_t bits = 0;
    memcpy(&bits, data + offset, port->item_bytes);
    __int128 value = bits;
    if (port->is_signed) value = (int64_t)(bits << padding_bits) >> padding_bits;
    if (value < port->low || value > port->high)
      return fail(TREADLE_OUT_OF_BOUNDS,
                  "%s: element %" PRId64 " is outside its declared range [%" PRId64 ", %" PRId64 "]",
                  port->name, offset / port->item_bytes, port->low, port->high);
  }
  return TREADLE_OK;
}

static int check_buffer(const struct treadle_model *model, void *const *buffers,
                        const int64_t *bytes, int64_t i) {
  const struct treadle_port *port = &model->ports[i];
  uintptr_t start = (uintptr_t)buffers[i];
  if (!bytes[i]) return TREADLE_OK;
  if (!start || start % port->item_bytes)
    return fail(TREADLE_BAD_ARGUMENT, "%s: the buffer is null or misaligned", port->name);
  for (int64_t j = 0; i >= model->input_count && j < i; j++) {
    uintptr_t other = (uintptr_t)buffers[j];
    bool in_place = port->overwrites == j && other == start;
    if (!in_place && bytes[j] && other < start + bytes[i] && start < other + bytes[j])
      return fail(TREADLE_BAD_ARGUMENT, "%s: it overlaps %s", port->name, model->ports[j].name);
  }
  return port->has_range ? check_range(port, buffers[i], bytes[i]) : TREADLE_OK;
}

/* Non-temporal stores need 64-byte alignment, so a misaligned output uses a staging buffer. */
static bool is_staged(const struct treadle_port *port, void *buffer, int64_t bytes) {
  return port->overwrites < 0 && bytes >= ALIGNED_OUTPUT_BYTES && (uintptr_t)buffer % ALIGNMENT;
}

static int32_t poll_noop(struct treadle_runtime *runtime) { return 0; }

int treadle_run_model(struct treadle_model *model, const int64_t *sizes, void *const *buffers,
                      void *shapes, int requested) {
  const int64_t inputs = model->input_count, count = inputs + model->output_count;
  int64_t measures[model->measure_count], bytes[count + 1];
  int status = measure(model, sizes, measures, bytes, NULL);
  for (int64_t i = 0; !status && i < count; i++) status = check_buffer(model, buffers, bytes, i);
  if (status) return status;
  if (requested < 0) return fail(TREADLE_BAD_ARGUMENT, "cannot run on %d threads", requested);
  int64_t threads = requested ? requested : treadle_usable_cpus();
  if (threads > MAX_THREADS) threads = MAX_THREADS;

  /* One block holds the arena, each thread's scratch and the staged outputs. */
  uint64_t arena_bytes = treadle_padded(measures[0]), stride = treadle_padded(measures[1]);
  unsigned __int128 total = arena_bytes + (unsigned __int128)stride * threads;
  for (int64_t i = inputs; i < count; i++)
    if (is_staged(&model->ports[i], buffers[i], bytes[i])) total += treadle_padded(bytes[i]);
  pthread_mutex_lock(&blocks_lock);
  bool fits = measures[1] >= 0 && total <= INT64_MAX;
  struct block *block = fits ? treadle_take_block(total, true) : NULL;
  pthread_mutex_unlock(&blocks_lock);
  if (!block) return fail(TREADLE_NO_MEMORY, "cannot allocate %.0f bytes", (double)total);

  void *args[count + 2];
  memcpy(args, buffers, count * sizeof *args);
  args[count] = block->data;
  args[count + 1] = (void *)model->weights;
  char *stage = block->data + arena_bytes + stride * threads;
  for (int64_t i = inputs; i < count; i++) {
    int64_t source = model->ports[i].overwrites;
    if (is_staged(&model->ports[i], buffers[i], bytes[i])) {
      args[i] = stage;
      stage += treadle_padded(bytes[i]);
    } else if (source >= 0 && args[source] != args[i]) {
      if (bytes[i]) memcpy(args[i], args[source], bytes[i]);
      args[source] = args[i];
    }
  }
  struct treadle_runtime runtime = {.parallel_for = treadle_parallel_for,
                                    .poll = poll_noop,
                                    .settle = treadle_settle,
                                    .extents = measures + 2,
                                    .threads = threads,
                                    .scratch = block->data + arena_bytes,
                                    .scratch_stride = stride};
  int32_t fault = model->run(&runtime, args, sizes);
  if (fault) status = fail_check(model->faults[fault - 1], runtime.fault_value, runtime.fault_limit);
  else status = compute_output_sizes(model, measures + 2, bytes, shapes);
  for (int64_t i = inputs; !status && i < count; i++)
    if (args[i] != buffers[i]) memcpy(buffers[i], args[i], bytes[i]);

  pthread_mutex_lock(&blocks_lock);
  treadle_recycle_block(block);
  pthread_mutex_unlock(&blocks_lock);
  return status;
}

static void lock_blocks(void) { pthread_mutex_lock(&blocks_lock); }
static void unlock_blocks(void) { pthread_mutex_unlock(&blocks_lock); }

/* Otherwise a child could inherit the lock while a thread of its parent holds it. */
__attribute__((constructor)) static void register_fork_handlers(void) {
  pthread_atfork(lock_blocks, unlock_blocks, unlock_blocks);
}
