/* The affinity of new workers, by the rule of get_usable_cpus in runtime/threads.py. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <string.h>

enum { MAX_OPENMP_LIBRARIES = 8 }; /* Python packages each bundle a copy of libgomp. */

struct library_paths {
  int count;
  const char *paths[MAX_OPENMP_LIBRARIES];
};

static int collect_openmp_path(struct dl_phdr_info *info, size_t info_bytes, void *data) {
  (void)info_bytes;
  struct library_paths *found = data;
  if (strstr(info->dlpi_name, "libgomp")) found->paths[found->count++] = info->dlpi_name;
  return found->count == MAX_OPENMP_LIBRARIES;
}

/* If `cpus` is the first OpenMP place of `library`, adds the CPUs of its other places. */
static void add_openmp_places(void *library, cpu_set_t *cpus) {
  int (*get_place_count)(void) = dlsym(library, "omp_get_num_places");
  int (*get_cpu_count)(int) = dlsym(library, "omp_get_place_num_procs");
  void (*get_cpu_ids)(int, int *) = dlsym(library, "omp_get_place_proc_ids");
  if (!get_place_count || !get_cpu_count || !get_cpu_ids) return;
  cpu_set_t place_cpus;
  CPU_ZERO(&place_cpus);
  for (int place = 0; place < get_place_count(); place++) {
    int cpu_count = get_cpu_count(place), cpu_ids[cpu_count + 1];
    get_cpu_ids(place, cpu_ids);
    for (int i = 0; i < cpu_count; i++) CPU_SET(cpu_ids[i], &place_cpus);
    if (place == 0 && !CPU_EQUAL(&place_cpus, cpus)) return;
  }
  CPU_OR(cpus, cpus, &place_cpus);
}

void treadle_widen_affinity(cpu_set_t *cpus) {
  struct library_paths found = {0};
  dl_iterate_phdr(collect_openmp_path, &found); /* dlopen inside the callback could deadlock. */
  /* A copy that was loaded later saw the mask that an earlier copy had already narrowed. */
  while (found.count--) {
    void *library = dlopen(found.paths[found.count], RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    add_openmp_places(library, cpus);
    dlclose(library);
  }
}
