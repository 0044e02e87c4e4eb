/* Input: [tiles, cycles per tile, rounds, threads to wait for], as the shape of an empty array.
   Outputs: how often each tile ran, and which thread ran it last. A tile that finds its scratch
   misaligned or in use does not count itself. */
#define _GNU_SOURCE
#include "treadle.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void kernel(void **buffers, const int64_t *sizes, void *scratch, int64_t first,
                   int64_t last) {
  int8_t *runs = buffers[1];
  int32_t *threads = buffers[2], thread = syscall(SYS_gettid);
  _Atomic int64_t *arrived = buffers[3];
  volatile int32_t *mark = scratch;
  *mark = thread;
  ++*arrived;
  for (time_t start = time(NULL); *arrived < sizes[3] && time(NULL) < start + 20;) sched_yield();
  for (int64_t tile = first; tile < last; tile++) {
    runs[tile] += *mark == thread && (uintptr_t)scratch % 64 == 0;
    threads[tile] = thread;
  }
}

void treadle_measure(const int64_t *sizes, int64_t *out) {
  out[0] = 8;
  out[1] = 4;
  out[2] = out[3] = sizes[0];
}

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  __builtin_memset(args[1], 0, sizes[0]);
  for (int64_t round = 0; round < sizes[2]; round++) {
    *(int64_t *)args[3] = 0;
    runtime->parallel_for(runtime, kernel, args, sizes, sizes[0], sizes[1]);
  }
  return 0;
}
