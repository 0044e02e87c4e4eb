/* out = a * x + y + weights[0], for float64 a and x, y of size n. */
#include "treadle.h"

static void kernel(void **buffers, const int64_t *sizes, void *scratch, int64_t first,
                   int64_t last) {
  const double *a = buffers[0], *x = buffers[1], *y = buffers[2], *weights = buffers[5];
  double *out = buffers[3];
  for (int64_t i = first; i < last; i++) out[i] = *a * x[i] + y[i] + weights[0];
}

void treadle_measure(const int64_t *sizes, int64_t *out) {
  out[0] = out[1] = 0;
  out[2] = sizes[0];
}

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  runtime->parallel_for(runtime, kernel, args, sizes, sizes[0], 1);
  return 0;
}
