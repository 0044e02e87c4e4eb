/* A runtime for one thread that sets every buffer against memory that may not be touched.
   It loads the library named by its argument, and answers the calls that guards.py writes. */
#include "treadle.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD = 1 << 24, LINE = 64, ALIGNED_FROM = 4096, MOST = 1024, SECONDS = 120 };
enum { GIVEN = 1, READ_ONLY = 2, ALIGNED = 4 };

static struct buffer { const char *role; int64_t number, bytes, slack; char *start; } buffers[MOST];
static int64_t buffer_count, at_end, junk, flipped_widths[MOST];

static int64_t number(void) {
  int64_t value;
  if (!fread(&value, sizeof value, 1, stdin)) exit(0);
  return value;
}

static char *fenced(const char *role, int64_t number, int64_t bytes, int flags) {
  int64_t room = bytes + (-bytes & (getpagesize() - 1));
  int64_t slack = flags & ALIGNED ? -bytes & (LINE - 1) : 0;
  char *pages = mmap(0, room + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) abort();
  pages += GUARD;
  if (room && mprotect(pages, room, PROT_READ | PROT_WRITE)) abort();
  char *start = at_end ? pages + room - bytes - slack : pages;
  memset(pages, junk, room);
  if (flags & GIVEN && fread(start, 1, bytes, stdin) != (size_t)bytes) abort();
  if (flags & READ_ONLY) mprotect(pages, room, PROT_READ);
  buffers[buffer_count++] = (struct buffer){role, number, bytes, slack, start};
  return start;
}

static void blame(int signal, siginfo_t *info, void *context) {
  for (struct buffer *b = buffers; b < buffers + buffer_count; b++) {
    long at = (char *)info->si_addr - b->start;
    if (-GUARD <= at && at < b->bytes + GUARD)
      dprintf(2, "touched byte %ld of %s %ld, which has %ld", at, b->role, b->number, b->bytes);
  }
}

/* An aligned buffer may end short of its guard. No write may have gone in between. */
static void check_slack(void) {
  for (struct buffer *b = buffers; b < buffers + buffer_count; b++)
    for (int64_t at = b->bytes; at < b->bytes + b->slack; at++)
      if (b->start[at] != (char)junk) blame(0, &(siginfo_t){.si_addr = b->start + at}, 0), abort();
}

/* Tiles may run in any order and in any batches, and find anything in their scratch. */
static void parallel_for(struct treadle_runtime *runtime, treadle_kernel kernel, void **buffers,
                         const int64_t *sizes, int64_t tiles, int64_t cycles_per_tile) {
  for (int64_t last = tiles, batch = at_end ? tiles : 1; last > 0; last -= batch) {
    memset(runtime->scratch, junk, runtime->scratch_stride);
    kernel(buffers, sizes, runtime->scratch, last - batch, last);
  }
}

/* The only external function: it reverses a vector. */
static int32_t flip(struct treadle_runtime *runtime, int64_t call, void **buffers,
                    const int64_t *extents) {
  int64_t width = flipped_widths[call];
  for (int64_t i = 0; i < extents[0]; i++)
    memcpy((char *)buffers[1] + i * width, (char *)buffers[0] + (extents[0] - 1 - i) * width, width);
  return 0;
}

static int32_t go_on(struct treadle_runtime *runtime) { return 0; }

static int64_t bytes_of(int64_t width, int64_t rank, const int64_t *extents) {
  while (rank--) width *= extents[rank];
  return width;
}

static void answer(treadle_measure_function *measure, treadle_run_function *run) {
  int64_t sizes[MOST], measures[MOST], widths[MOST], ranks[MOST];
  void *args[MOST];
  at_end = number(), junk = at_end ? 0xFF : 0x7B, buffer_count = 0;
  for (int64_t i = 0, count = number(); i < count; i++) sizes[i] = number();
  for (int64_t i = 0, count = number(); i < count; i++) flipped_widths[i] = number();
  measure(sizes, measures);

  int64_t inputs = number(), outputs = number(), *extents = measures + 2;
  for (int64_t i = 0; i < inputs; i++) {
    int flags = number() ? GIVEN : GIVEN | READ_ONLY;
    args[i] = fenced("input", i, number(), flags);
  }
  for (int64_t i = 0; i < outputs; extents += ranks[i++]) {
    widths[i] = number(), ranks[i] = number();
    int64_t overwritten = number(), bytes = bytes_of(widths[i], ranks[i], extents);
    int flags = bytes >= ALIGNED_FROM ? ALIGNED : 0;
    args[inputs + i] = overwritten < 0 ? fenced("output", i, bytes, flags) : args[overwritten];
  }
  args[inputs + outputs] = fenced("arena", 0, measures[0], ALIGNED);
  args[inputs + outputs + 1] = fenced("weights", 0, number(), GIVEN | READ_ONLY | ALIGNED);

  struct treadle_runtime runtime = {
      .parallel_for = parallel_for, .call = flip, .poll = go_on, .settle = treadle_settle,
      .extents = extents = measures + 2,
      .scratch = fenced("scratch", 0, measures[1], ALIGNED), .scratch_stride = measures[1]};
  int64_t status = run(&runtime, args, sizes);
  check_slack();
  fwrite(&status, sizeof status, 1, stdout);
  for (int64_t i = 0; i < outputs && !status; extents += ranks[i++]) {
    fwrite(extents, sizeof *extents, ranks[i], stdout);
    fwrite(args[inputs + i], 1, bytes_of(widths[i], ranks[i], extents), stdout);
  }
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) return fputs(dlerror(), stderr), 1;
  struct sigaction action = {.sa_sigaction = blame, .sa_flags = SA_SIGINFO | SA_RESETHAND};
  sigaction(SIGSEGV, &action, 0);
  alarm(SECONDS);
  for (;;) answer(dlsym(library, "treadle_measure"), dlsym(library, "treadle_run"));
}
