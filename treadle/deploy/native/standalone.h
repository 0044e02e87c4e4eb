/* The model description that a library's generated C passes to standalone.c. */
#pragma once

#include "status.h"
#include "treadle.h"

#include <stdbool.h>
#include <stddef.h>

/* The fields are documented in runtime/features.py. */
struct treadle_feature {
  const char *name;
  uint32_t leaf, subleaf, word, bit, state;
};

struct treadle_port {
  const char *name;
  int64_t item_bytes, rank;
  const int64_t *shape; /* Of an input: an extent, or ~k for symbol k. */
  int64_t overwrites;   /* Of an output: the index of the input that it aliases, or -1. */
  bool has_range, is_signed;
  int64_t low, high;
};

struct treadle_model {
  treadle_measure_function *measure;
  treadle_run_function *run;
  const char *(*broken_condition)(const int64_t *sizes);
  const char *weights;
  const struct treadle_port *ports;       /* The inputs, then the outputs. */
  const struct treadle_feature *features; /* Terminated by an entry with a null name. */
  /* For each check, its location; or \1 and a whole message, with {} for the invalid value. */
  const char *const *faults;
  int64_t input_count, output_count, measure_count;
  _Atomic bool runs_here;
};

/* Rounded down, as in Python. Divisors are positive wherever the sizes are valid. */
static inline int64_t index_floordiv(int64_t a, int64_t b) { return b > 0 ? a / b - (a % b < 0) : 0; }
static inline int64_t index_mod(int64_t a, int64_t b) { return a - index_floordiv(a, b) * b; }
static inline int64_t index_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t index_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* Returns the number of CPUs that the affinity mask and the cgroup quotas allow. */
int64_t treadle_usable_cpus(void);

/* Exported, so that the libraries in one process share one copy, and so one thread pool. No name
   has the suffix of a model's own function, so no model name can cause a collision. */
#pragma GCC visibility push(default)

/* `shapes` receives each output's number of elements, followed by its dimensions. */
int treadle_measure_model(struct treadle_model *, const int64_t *sizes, void *shapes);
int treadle_run_model(struct treadle_model *, const int64_t *sizes, void *const *buffers,
                      void *shapes, int threads);
const char *treadle_last_failure(void);

#pragma GCC visibility pop
