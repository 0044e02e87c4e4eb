/* The process's work-stealing thread pool. It does not depend on Python.

   The caller assigns each thread a contiguous range of tiles, the same range every time so that
   data stays in that thread's cache. A thread claims tiles from the front of its own range, then
   steals from the back of the others. The job ends when every tile is counted, so a sleeping or
   descheduled thread causes no delay unless it has claimed tiles. */
#define _GNU_SOURCE
#include "float_mode.h"
#include "treadle.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  MAX_THREADS = 256,
  MAX_JOB_TILES = (1 << 24) - 1, /* What a struct range can hold. */
  MIN_THREAD_CYCLES = 5000,          /* The minimum work per thread. */
  MIN_CLAIM_CYCLES = 2000,           /* The minimum work per claim. */
  YIELD_AFTER_NS = 50 * 1000,
  SLEEP_AFTER_NS = 1000 * 1000,
  LINE = 128, /* Cache lines are fetched in pairs. */
};

/* A value that one thread waits on. */
struct event {
  _Atomic uint32_t value, asleep;
};

/* Unclaimed tiles. The number of threads allowed to claim them is in the same word, so that a late
   worker from a job with more threads cannot join one that has no scratch for it. */
struct range {
  uint64_t begin : 24, end : 24, threads : 16;
};

struct share {
  _Alignas(LINE) _Atomic struct range unclaimed;
  struct event ticket; /* Changes with each job that this thread is asked to join. */
};

/* Read only while holding a claim, which keeps the job from ending. */
struct job {
  treadle_kernel kernel;
  void **buffers;
  const int64_t *sizes;
  char *scratch;
  int64_t scratch_stride, first_tile;
  uint64_t float_mode; /* The caller's, so that results do not depend on the thread. */
};

static struct {
  _Alignas(LINE) atomic_bool taken;
  int64_t workers;
  _Alignas(LINE) struct job job;
  _Atomic int64_t least_claim;
  _Alignas(LINE) struct event unfinished; /* Counts tiles. */
  struct share shares[MAX_THREADS];       /* The first is the caller's. */
} pool;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

static bool spin_until_change(struct event *event, uint32_t seen) {
  for (int spin = 0; spin < 64; spin++) {
    if (atomic_load_explicit(&event->value, memory_order_acquire) != seen) return true;
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
  }
  return false;
}

static void await_change(struct event *event, uint32_t seen) {
  if (spin_until_change(event, seen)) return;
  for (int64_t start = now_ns(), waited = 0; waited < SLEEP_AFTER_NS; waited = now_ns() - start) {
    if (spin_until_change(event, seen)) return;
    if (waited > YIELD_AFTER_NS) sched_yield(); /* The thread we wait for may need this core. */
  }
  event->asleep = true;
  while (event->value == seen) syscall(SYS_futex, &event->value, FUTEX_WAIT_PRIVATE, seen, NULL);
  event->asleep = false;
}

static void wake(struct event *event) {
  if (event->asleep) syscall(SYS_futex, &event->value, FUTEX_WAKE_PRIVATE, 1);
}

/* Runs the tiles of `owner` that `thread` can claim. Each claim is a fraction of the remainder, so
   that there are few claims and the threads still finish together. */
static void run_claimed_tiles(int64_t owner, int64_t thread) {
  _Atomic struct range *unclaimed = &pool.shares[owner].unclaimed;
  uint32_t finished = 0;
  for (struct range seen = *unclaimed; seen.begin < seen.end && thread < seen.threads;) {
    int64_t remaining = seen.end - seen.begin;
    int64_t count = min(remaining, max(remaining / 4, pool.least_claim));
    int64_t first = owner == thread ? seen.begin : seen.end - count;
    struct range rest = seen;
    if (owner == thread) rest.begin += count;
    else rest.end -= count;
    if (!atomic_compare_exchange_weak(unclaimed, &seen, rest)) continue;

    struct job job = pool.job;
    if (thread && !finished && job.float_mode != get_float_mode()) set_float_mode(job.float_mode);
    first += job.first_tile;
    job.kernel(job.buffers, job.sizes, job.scratch + thread * job.scratch_stride, first,
               first + count);
    finished += count;
    seen = *unclaimed;
  }
  if (finished && (pool.unfinished.value -= finished) == 0) wake(&pool.unfinished);
}

static void run_worker_tiles(int64_t thread) {
  struct range own = pool.shares[thread].unclaimed;
  for (int64_t step = 0; step < own.threads; step++)
    run_claimed_tiles((thread + step) % own.threads, thread);
}

static void *run_worker(void *argument) {
  int64_t thread = (intptr_t)argument;
  struct event *ticket = &pool.shares[thread].ticket;
  pthread_setname_np(pthread_self(), "treadle");
  for (;;) {
    uint32_t seen = ticket->value;
    run_worker_tiles(thread);
    await_change(ticket, seen);
  }
}

/* In affinity.c, which C libraries leave out because it needs libdl. */
__attribute__((weak)) void treadle_widen_affinity(cpu_set_t *cpus);

/* Grows the pool towards `threads`, the caller included, and returns how many to use. */
static int64_t spawn_workers(int64_t threads) {
  if (pool.workers + 1 >= threads) return threads;
  cpu_set_t cpus;
  bool sets_affinity = treadle_widen_affinity && !sched_getaffinity(0, sizeof cpus, &cpus);
  if (sets_affinity) treadle_widen_affinity(&cpus);
  sigset_t all, before; /* Signals are for the host's own threads. */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pthread_t worker; pool.workers + 1 < threads; pool.workers++) {
    if (pthread_create(&worker, NULL, run_worker, (void *)(intptr_t)(pool.workers + 1))) break;
    if (sets_affinity) pthread_setaffinity_np(worker, sizeof cpus, &cpus);
    pthread_detach(worker);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return pool.workers + 1;
}

static void run_job(int64_t tiles, int64_t threads) {
  atomic_store_explicit(&pool.unfinished.value, tiles, memory_order_relaxed);
  for (int64_t thread = 0; thread < threads; thread++) {
    struct share *share = &pool.shares[thread];
    struct range range = {tiles * thread / threads, tiles * (thread + 1) / threads, threads};
    atomic_store_explicit(&share->unclaimed, range, memory_order_release);
    atomic_store_explicit(&share->ticket.value, share->ticket.value + 1, memory_order_release);
  }
  /* Now each worker either sees its new ticket or is seen to be asleep. */
  atomic_thread_fence(memory_order_seq_cst);
  for (int64_t thread = 1; thread < threads; thread++) wake(&pool.shares[thread].ticket);

  run_worker_tiles(0);
  for (uint32_t remaining; (remaining = pool.unfinished.value);)
    await_change(&pool.unfinished, remaining);
}

void treadle_parallel_for(struct treadle_runtime *runtime, treadle_kernel kernel, void **buffers,
                          const int64_t *sizes, int64_t tiles, int64_t cycles_per_tile) {
  if (tiles <= 0) return;
  int64_t cycles = max(cycles_per_tile, 1);
  int64_t threads = min(min(runtime->threads, MAX_THREADS), tiles);
  if (cycles < MIN_THREAD_CYCLES) threads = min(threads, tiles * cycles / MIN_THREAD_CYCLES);

  /* Run serially if another caller holds the pool, since its cores are busy. */
  if (threads < 2 || atomic_exchange(&pool.taken, true)) {
    kernel(buffers, sizes, runtime->scratch, 0, tiles);
    return;
  }
  threads = spawn_workers(threads);
  atomic_store_explicit(&pool.least_claim, max(MIN_CLAIM_CYCLES / cycles, 1), memory_order_relaxed);
  for (int64_t first = 0; first < tiles; first += MAX_JOB_TILES) {
    pool.job = (struct job){
        kernel, buffers, sizes, runtime->scratch, runtime->scratch_stride, first, get_float_mode()};
    run_job(min(tiles - first, MAX_JOB_TILES), threads);
  }
  atomic_store_explicit(&pool.taken, false, memory_order_release);
}

/* A forked child has none of the workers, so it starts again with an empty pool. */
static void reset_pool(void) { memset(&pool, 0, sizeof pool); }

__attribute__((constructor)) static void register_fork_handlers(void) {
  pthread_atfork(NULL, NULL, reset_pool);
}
