/* Newly mapped memory costs one page fault per page, which is more than most kernels spend on
   writing it. So large blocks request huge pages, and recently freed blocks are reused. */
#define _GNU_SOURCE
#include "blocks.h"
#include "treadle.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
  ALIGNMENT = 64,
  HUGE_PAGE = 2 << 20,
  MIN_SPARE_BYTES = 64 << 10, /* malloc itself reuses smaller blocks. */
  MAX_SPARE_BYTES = 256 << 20,
  MAX_SPARES = 16,
  MAX_IDLE_ARENA_BYTES = 256 << 20, /* A larger arena is oversized. */
  OVERSIZED_ARENA_TIMEOUT_NS = 1000 * 1000 * 1000,
};

static struct block *free_list; /* Most recently freed first. */
static struct block *idle_arenas; /* Most recently released first. */
static size_t idle_arena_bytes, busy_arena_bytes;

static size_t get_alignment(size_t bytes) { return bytes < HUGE_PAGE ? ALIGNMENT : HUGE_PAGE; }
static size_t get_overhead(size_t bytes) { return sizeof(struct block) + get_alignment(bytes); }

/* The data follows its header, since posix_memalign costs as much as a small kernel does. */
static struct block *allocate_block(size_t bytes, bool is_arena) {
  size_t total;
  if (__builtin_add_overflow(bytes, get_overhead(bytes), &total)) return NULL;
  bool is_mapped = is_arena && bytes >= HUGE_PAGE;
  struct block *block =
      is_mapped ? mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                : malloc(total);
  if (!block || block == MAP_FAILED) return NULL;
  char *data = __builtin_align_up((char *)(block + 1), get_alignment(bytes));
  *block = (struct block){.data = data, .bytes = bytes, .is_mapped = is_mapped};
  if (bytes >= HUGE_PAGE) madvise(block->data, bytes, MADV_HUGEPAGE);
  return block;
}

struct block *treadle_take_block(size_t bytes, bool is_arena) {
  for (struct block **link = &free_list, *block; (block = *link); link = &block->next) {
    if (bytes <= block->bytes && block->bytes - bytes <= bytes / 4) {
      *link = block->next;
      block->next = NULL;
      return block;
    }
  }
  struct block *block = allocate_block(bytes, is_arena);
  if (block) return block;
  treadle_free_blocks(free_list); /* Release cached memory, then retry. */
  treadle_free_blocks(idle_arenas);
  free_list = idle_arenas = NULL;
  idle_arena_bytes = 0;
  return allocate_block(bytes, is_arena);
}

void treadle_recycle_block(struct block *block) {
  if (block->bytes < MIN_SPARE_BYTES || block->bytes > MAX_SPARE_BYTES) {
    treadle_free_blocks(block);
    return;
  }
  block->next = free_list;
  free_list = block;

  struct block **link = &free_list;
  for (size_t count = 0, bytes = 0; *link; link = &(*link)->next)
    if (++count > MAX_SPARES || (bytes += (*link)->bytes) > MAX_SPARE_BYTES) break;
  treadle_free_blocks(*link);
  *link = NULL;
}

void treadle_free_blocks(struct block *block) {
  for (struct block *next; block; block = next) {
    next = block->next;
    if (block->is_mapped) munmap(block, block->bytes + get_overhead(block->bytes));
    else free(block);
  }
}

static struct block *unlink_arena(struct block **link) {
  struct block *arena = *link;
  *link = arena->next;
  arena->next = NULL;
  idle_arena_bytes -= arena->bytes;
  return arena;
}

static bool is_oversized(const struct block *arena) { return arena->bytes > MAX_IDLE_ARENA_BYTES; }

struct block *treadle_take_arena(size_t bytes, const void *user) {
  struct block **best = NULL;
  for (struct block **link = &idle_arenas; *link; link = &(*link)->next) {
    size_t capacity = (*link)->bytes;
    if (capacity >= bytes && (!best || capacity < (*best)->bytes)) best = link;
    if (capacity >= bytes && capacity / 2 <= bytes + MIN_SPARE_BYTES) break; /* A close fit. */
  }
  /* A new arena replaces a smaller one, so there are never more than concurrent calls. */
  if (!best && idle_arenas) treadle_free_blocks(unlink_arena(&idle_arenas));
  struct block *arena = best ? unlink_arena(best) : treadle_take_block(bytes, true);
  if (!arena) return NULL;
  if (bytes >= arena->bytes / 2) arena->last_user = user;
  busy_arena_bytes += arena->bytes;
  return arena;
}

/* Keeps the most recently released arenas. The limit includes `busy_arena_bytes`, since a thread
   between two calls is about to need an arena. One oversized arena is exempt until its timeout, or
   each call in a steady series would page-fault it in again. */
static void trim_idle_arenas(void) {
  size_t remaining_bytes = MAX_IDLE_ARENA_BYTES + busy_arena_bytes;
  int64_t expiry_ns = now_ns() - OVERSIZED_ARENA_TIMEOUT_NS;
  bool has_exempt_arena = false;
  for (struct block **link = &idle_arenas, *arena; (arena = *link);) {
    if (!has_exempt_arena && is_oversized(arena) && arena->last_needed_ns > expiry_ns) {
      has_exempt_arena = true;
    } else if (arena->bytes <= remaining_bytes) {
      remaining_bytes -= arena->bytes;
    } else {
      treadle_free_blocks(unlink_arena(link));
      continue;
    }
    link = &arena->next;
  }
}

void treadle_release_arena(struct block *arena, size_t bytes) {
  if (is_oversized(arena) && bytes >= arena->bytes / 2) arena->last_needed_ns = now_ns();
  arena->next = idle_arenas;
  idle_arenas = arena;
  busy_arena_bytes -= arena->bytes;
  idle_arena_bytes += arena->bytes;
  if (idle_arena_bytes > MAX_IDLE_ARENA_BYTES + busy_arena_bytes) trim_idle_arenas();
}

void treadle_free_arenas_of(const void *user) {
  for (struct block **link = &idle_arenas; *link;) {
    if ((*link)->last_user == user) treadle_free_blocks(unlink_arena(link));
    else link = &(*link)->next;
  }
}
