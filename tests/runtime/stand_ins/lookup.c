/* Gives weights[index] from a table of four int32, and the index again. */
#include "treadle.h"

void treadle_measure(const int64_t *sizes, int64_t *out) { out[0] = out[1] = 0; }

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  int8_t index = *(int8_t *)args[0];
  if (index < 0 || index >= 4) {
    runtime->fault_value = index;
    runtime->fault_limit = 4;
    return 2;
  }
  *(int32_t *)args[1] = ((int32_t *)args[4])[index];
  *(int8_t *)args[2] = index;
  return 0;
}
