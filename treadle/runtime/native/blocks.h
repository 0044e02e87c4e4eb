/* Aligned memory for outputs and arenas. Callers must hold the GIL or their own lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct block {
  char *data; /* Aligned to 64 bytes. */
  size_t bytes;
  bool is_mapped; /* Whether it came from mmap, not from malloc. */
  struct block *next; /* For whichever list of idle blocks this is on. */
  const void *last_user; /* Of an arena: the program that last needed over half of it. */
  int64_t last_needed_ns; /* When that was. Set only in an oversized arena. */
};

/* Pads `bytes` to prevent false sharing between threads. */
static inline size_t treadle_padded(size_t bytes) { return (bytes + 127) / 128 * 128; }

/* Returns NULL if there is no memory. A large block for an arena bypasses malloc, which would
   keep up to 64 MB for each thread after it is freed. Outputs gain from that reuse. */
struct block *treadle_take_block(size_t bytes, bool is_arena);

/* Frees the block, or keeps it for a later treadle_take_block. */
void treadle_recycle_block(struct block *);

/* Frees the block and those after it. */
void treadle_free_blocks(struct block *);

/* Returns the smallest idle arena that has `bytes`, or a new one, or NULL if there is no memory.
   All programs share the idle arenas. `user` identifies the program. */
struct block *treadle_take_arena(size_t bytes, const void *user);

/* Makes the arena idle, and frees idle arenas beyond the limit. `bytes` is as requested. */
void treadle_release_arena(struct block *, size_t bytes);

/* Frees the idle arenas that `user` was the last to need. */
void treadle_free_arenas_of(const void *user);
