/* Each OpenMP thread runs its own range of tiles, then steals from the other ranges. */
#include "team.h"

#include "float_mode.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
  MIN_THREAD_CYCLES = 10000, /* The minimum work per thread, to amortize the barrier. */
  CLAIMS_PER_SHARE = 8,
  STALL_NS = 1000 * 1000, /* A wait this long means that a thread was descheduled. */
  BACKOFF_FACTOR = 64,      /* Backoff time over stall time, which amortizes the next stall. */
};

struct cursor {
  _Alignas(128) _Atomic int64_t taken;
};

struct team_job {
  const struct treadle_team *team;
  struct treadle_runtime *runtime;
  treadle_kernel kernel;
  void **buffers;
  const int64_t *sizes;
  int64_t tiles, members;
  struct cursor *cursors;
  uint64_t float_mode; /* The caller's, so that no result depends on which thread computed it. */
  int64_t caller_done_ns;
};

static bool forked; /* In a child, libgomp would deadlock waiting for its parent's threads. */

static _Atomic int64_t stall_window_end_ns, backoff_end_ns;

static void record_fork(void) { forked = true; }

__attribute__((constructor)) static void register_fork_handlers(void) {
  pthread_atfork(NULL, NULL, record_fork);
}

static void run_team_tiles(void *data) {
  const struct team_job job = *(struct team_job *)data;
  int64_t member = job.team->thread_number(), claim = job.tiles / job.members / CLAIMS_PER_SHARE + 1;
  if (member >= job.members) return;
  char *scratch = job.runtime->scratch + member * job.runtime->scratch_stride;
  uint64_t host_float_mode = get_float_mode();
  if (host_float_mode != job.float_mode) set_float_mode(job.float_mode);
  for (int64_t step = 0; step < job.members; step++) {
    int64_t owner = (member + step) % job.members;
    int64_t begin = job.tiles * owner / job.members, end = job.tiles * (owner + 1) / job.members;
    for (int64_t tile; (tile = begin + atomic_fetch_add(&job.cursors[owner].taken, claim)) < end;)
      job.kernel(job.buffers, job.sizes, scratch, tile, tile + claim < end ? tile + claim : end);
  }
  if (host_float_mode != job.float_mode) set_float_mode(host_float_mode);
  if (member == 0) ((struct team_job *)data)->caller_done_ns = now_ns();
}

/* OpenMP's barrier waits for every thread, even a descheduled one. Treadle's pool does not, so it
   is used for a backoff period after two such stalls. */
static void update_backoff(int64_t start, int64_t caller_done) {
  int64_t end = now_ns(), waited = end - caller_done;
  if (waited < STALL_NS + (caller_done - start) / 4) return;
  if (start < stall_window_end_ns) backoff_end_ns = end + waited * BACKOFF_FACTOR;
  stall_window_end_ns = end + waited * (start < stall_window_end_ns ? BACKOFF_FACTOR + 8 : 8);
}

void treadle_team_for(const struct treadle_team *team, struct treadle_runtime *runtime,
                      treadle_kernel kernel, void **buffers, const int64_t *sizes, int64_t tiles,
                      int64_t cycles_per_tile) {
  int64_t members = runtime->threads < tiles ? runtime->threads : tiles;
  double max_threads = (double)tiles * cycles_per_tile / MIN_THREAD_CYCLES;
  if (max_threads < members) members = max_threads;
  if (members > 1) {
    int64_t team_size = team->size();
    if (runtime->threads > team_size) runtime->threads = team_size;
    if (members > team_size) members = team_size;
  }
  if (members < 2) {
    if (tiles > 0) kernel(buffers, sizes, runtime->scratch, 0, tiles);
    return;
  }
  int64_t start = now_ns();
  if (forked || start < backoff_end_ns) {
    treadle_parallel_for(runtime, kernel, buffers, sizes, tiles, cycles_per_tile);
    return;
  }
  struct cursor cursors[members];
  for (int64_t member = 0; member < members; member++) cursors[member].taken = 0;
  struct team_job job = {
      team, runtime, kernel, buffers, sizes, tiles, members, cursors, get_float_mode(), start};
  /* Always use the whole team: libgomp terminates the threads that a smaller team omits. */
  team->parallel(run_team_tiles, &job, 0, 0);
  update_backoff(start, job.caller_done_ns);
}
