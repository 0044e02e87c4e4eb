/* Has an arena of one megabyte for each element of its input. Outputs the number that the last
   call left in the arena, or 0 in a fresh one. If CALLS, it first runs external call 0. */
#include "treadle.h"

void treadle_measure(const int64_t *sizes, int64_t *out) {
  out[0] = sizes[0] << 20;
  out[1] = 0;
}

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  if (CALLS && runtime->call(runtime, 0, args, sizes)) return TREADLE_STOPPED;
  int64_t *use_count = args[2];
  *(int64_t *)args[1] = (*use_count)++;
  return 0;
}
