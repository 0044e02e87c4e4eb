/* Calls two models from several threads and forked children, then wrongly in each way caught. */
#include "lookup.h"
#include "mlp.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 5000, CALLERS = 8 };

struct results {
  float probabilities[ROWS * 3], found[ROWS * 3];
  int64_t classes[ROWS];
};

static float x[ROWS * 4];
static int64_t ids[ROWS];
static struct results expected;

static void run_both(struct results *results, int threads) {
  assert(!mlp_run(ROWS, x, results->probabilities, results->classes, NULL, threads));
  assert(!lookup_run(ROWS, ids, results->found, NULL, threads));
}

static void *call_often(void *memory) {
  for (int round = 0; round < 24; round++) {
    struct results *results = (struct results *)((char *)memory + 8 * (round % 8));
    memset(results, 0, sizeof *results);
    run_both(results, round % 4);
    assert(!memcmp(results, &expected, sizeof expected));
  }
  return NULL;
}

static void report(int status) { printf("%d %s\n", status, lookup_error()); }

int main(void) {
  for (int i = 0; i < ROWS * 4; i++) x[i] = i % 17 / 4.0f - 2;
  for (int i = 0; i < ROWS; i++) ids[i] = i % 4;
  run_both(&expected, 1);
  assert(expected.found[3 * 7 + 2] == 11);

  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    assert(!pthread_create(&callers[i], NULL, call_often, malloc(sizeof expected + 64)));
  for (int round = 0, status; round < 4; round++) { /* While the others are in their calls. */
    if (!fork()) {
      call_often(malloc(sizeof expected + 64));
      _exit(0);
    }
    assert(wait(&status) > 0 && !status);
  }
  for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);

  float *found = expected.found;
  assert(!lookup_run(0, NULL, NULL, NULL, 0));
  report(lookup_run(-1, ids, found, NULL, 0));
  report(lookup_run(INT64_MAX / 2, ids, found, NULL, 0));
  report(lookup_run(2, NULL, found, NULL, 0));
  report(lookup_run(2, ids, (float *)(ids + 1), NULL, 0));
  report(lookup_run(2, ids, found, NULL, -1));
  ids[1] = 4;
  report(lookup_run(2, ids, found, NULL, 0));
  return 0;
}
