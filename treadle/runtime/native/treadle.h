/* The interface between generated code and the runtime. Saved programs rely on it: add a service
   after the last public field, and change none. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Runs tiles first_tile up to, but not including, last_tile. */
typedef void (*treadle_kernel)(void **buffers, const int64_t *sizes, void *scratch,
                               int64_t first_tile, int64_t last_tile);

struct treadle_runtime {
  void (*parallel_for)(struct treadle_runtime *, treadle_kernel, void **buffers,
                       const int64_t *sizes, int64_t tiles, int64_t cycles_per_tile);
  int64_t fault_value, fault_limit; /* Set by generated code before it returns a fault. */
  /* Runs Signature.calls[number] on its arguments and results, given all their dimensions. */
  int32_t (*call)(struct treadle_runtime *, int64_t number, void **buffers, const int64_t *extents);
  /* Called once per loop iteration. Like call, it returns nonzero to stop the program. */
  int32_t (*poll)(struct treadle_runtime *);
  void (*settle)(void **sources, void *const *targets, const int64_t *bytes, int64_t count);
  int64_t *extents; /* Where generated code writes the dimensions of outputs sized by data. */

  /* Private to the runtime. */
  int64_t threads;
  char *scratch; /* Thread i has the scratch_stride bytes from i * scratch_stride. */
  int64_t scratch_stride;
};

/* Writes to `out` the arena's bytes, the scratch bytes per thread, then every output dimension. If
   any of them would overflow, the first is negative and the others are undefined. */
typedef void treadle_measure_function(const int64_t *sizes, int64_t *out);

enum { TREADLE_STOPPED = -1 };

/* args holds the inputs, the outputs, the arena and the weights. Returns 0, the number (from 1)
   of the index check that failed, or TREADLE_STOPPED if call or poll asked for that. */
typedef int32_t treadle_run_function(struct treadle_runtime *, void **args, const int64_t *sizes);

static inline int64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Moves each iter_arg of a loop from its final buffer in `sources` back to `targets`. */
void treadle_settle(void **sources, void *const *targets, const int64_t *bytes, int64_t count);

/* Returns when every tile has run, on this thread or on the pool's. */
void treadle_parallel_for(struct treadle_runtime *, treadle_kernel, void **buffers,
                          const int64_t *sizes, int64_t tiles, int64_t cycles_per_tile);
