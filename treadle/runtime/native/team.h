/* Runs kernels on the host's OpenMP threads. Those spin between the host's own operations, so a
   second pool would contend with them for the cores. */
#pragma once

#include "treadle.h"

/* GOMP_parallel and omp_get_thread_num of the host's OpenMP runtime, and the host's thread limit.
   `size` is called before `parallel`, so it may initialize the calling thread's OpenMP state. */
struct treadle_team {
  void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
  int (*thread_number)(void), (*size)(void);
};

/* As treadle_parallel_for. */
void treadle_team_for(const struct treadle_team *, struct treadle_runtime *, treadle_kernel,
                      void **buffers, const int64_t *sizes, int64_t tiles, int64_t cycles_per_tile);
