/* Copies a loop's iter_args back after it has swapped their buffers. Does not depend on Python. */
#include "treadle.h"

#include <string.h>

static void swap_bytes(char *first, char *second, int64_t bytes) {
  char temp[4096];
  for (int64_t offset = 0, length; offset < bytes; offset += length) {
    length = bytes - offset < (int64_t)sizeof temp ? bytes - offset : (int64_t)sizeof temp;
    memcpy(temp, first + offset, length);
    memcpy(first + offset, second + offset, length);
    memcpy(second + offset, temp, length);
  }
}

void treadle_settle(void **sources, void *const *targets, const int64_t *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (sources[i] == targets[i] || !bytes[i]) continue;
    int64_t occupant = i + 1;
    while (occupant < count && (sources[occupant] != targets[i] || !bytes[occupant])) occupant++;
    if (occupant == count) {
      memcpy(targets[i], sources[i], bytes[i]);
    } else {
      swap_bytes(targets[i], sources[i], bytes[i]);
      sources[occupant] = sources[i];
    }
  }
}
