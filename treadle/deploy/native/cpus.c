/* How many CPUs this process may use, by the rules of runtime/threads.py. */
#define _GNU_SOURCE
#include "standalone.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int64_t quota = INT64_MAX; /* In CPUs. */

/* Reads up to two `numbers`. Those that are missing, or are "max", are left unchanged. */
static void read_numbers(const char *root, const char *group, const char *name, int64_t *numbers) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s%s/%s", root, group, name) >= (int)sizeof path) return;
  FILE *file = fopen(path, "re");
  if (!file) return;
  for (int i = 0; i < 2 && fscanf(file, "%" SCNd64, &numbers[i]) == 1;) i++;
  fclose(file);
}

/* Lowers `quota` to the limit of `group` and of each of its ancestors. */
static void apply_cgroup_quota(char *group, bool is_unified) {
  for (;;) {
    int64_t limit[3] = {0}; /* The quota and the period. */
    if (is_unified) {
      read_numbers("/sys/fs/cgroup", group, "cpu.max", limit);
    } else {
      read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", limit);
      read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", limit + 1);
    }
    if (limit[0] > 0 && limit[1] > 0) quota = index_min(quota, (limit[0] - 1) / limit[1] + 1);
    char *last = strrchr(group, '/');
    if (!last) return;
    *last = '\0';
  }
}

static void read_quota(void) {
  FILE *membership = fopen("/proc/self/cgroup", "re");
  if (!membership) return;
  for (char line[PATH_MAX]; fgets(line, sizeof line, membership);) {
    char *rest = line; /* number:controller,controller:group */
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
    bool is_unified = group && !*controllers, limits_cpu = is_unified;
    while (group && controllers) limits_cpu |= !strcmp(strsep(&controllers, ","), "cpu");
    if (limits_cpu) apply_cgroup_quota(group, is_unified);
  }
  fclose(membership);
}

int64_t treadle_usable_cpus(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT; /* Reading is slower than a small call. */
  pthread_once(&once, read_quota);
  cpu_set_t cpus;
  bool has_mask = !sched_getaffinity(0, sizeof cpus, &cpus);
  return index_min(quota, has_mask ? CPU_COUNT(&cpus) : sysconf(_SC_NPROCESSORS_ONLN));
}
