/* Copies a [rows, columns] input, with elements of ITEM bytes, through the arena. */
#include "treadle.h"

void treadle_measure(const int64_t *sizes, int64_t *out) {
  out[0] = sizes[0] * sizes[1] * ITEM;
  out[1] = 0;
  out[2] = sizes[0];
  out[3] = sizes[1];
}

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  if ((uintptr_t)args[0] % ITEM || (uintptr_t)args[2] % 64 || (uintptr_t)args[3] % 64) return 1;
  __builtin_memcpy(args[2], args[0], sizes[0] * sizes[1] * ITEM);
  __builtin_memcpy(args[1], args[2], sizes[0] * sizes[1] * ITEM);
  return 0;
}
