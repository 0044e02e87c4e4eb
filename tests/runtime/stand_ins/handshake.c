/* Sets flags[0], then waits for Python to set flags[1]. Gives whether it did. */
#include "treadle.h"

#include <time.h>

static void kernel(void **buffers, const int64_t *sizes, void *scratch, int64_t first,
                   int64_t last) {
  volatile int8_t *flags = buffers[0];
  flags[0] = 1;
  for (time_t start = time(NULL); !flags[1] && time(NULL) < start + 20;) continue;
  *(int8_t *)buffers[1] = flags[1];
}

void treadle_measure(const int64_t *sizes, int64_t *out) { out[0] = out[1] = 0; }

int32_t treadle_run(struct treadle_runtime *runtime, void **args, const int64_t *sizes) {
  runtime->parallel_for(runtime, kernel, args, sizes, 1, 1000000);
  return 0;
}
