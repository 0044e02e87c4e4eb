/* Asks for whatever memory ARENA, SCRATCH and EXTENT say, and does nothing with it. */
#include "treadle.h"

void treadle_measure(const int64_t *sizes, int64_t *out) {
  out[0] = ARENA;
  out[1] = SCRATCH;
  out[2] = EXTENT;
}

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  return 0;
}
