// Two loops that show what one core can do: multiply-adds in registers, and reading memory.
#include <stddef.h>

// Enough independent chains to cover the latency of every multiply-add unit.
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STREAMS = 4 };

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef unsigned bits __attribute__((vector_size(4 * LANES), aligned(4)));

// Gives the number of float32 operations done.
size_t multiply_add(size_t steps) {
  volatile vector opaque = (vector){0} + 0.5f;
  vector factor = opaque, sums[CHAINS];
#pragma unroll
  for (int chain = 0; chain < CHAINS; chain++) sums[chain] = opaque;
  for (size_t step = 0; step < steps; step++)
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + factor;
#pragma unroll
  for (int chain = 0; chain < CHAINS; chain++) opaque = sums[chain];
  return steps * CHAINS * LANES * 2;
}

// Gives the number of bytes read. Several streams keep more cache misses in flight than one.
size_t stream(const volatile bits *data, size_t bytes, size_t passes) {
  size_t length = bytes / sizeof(bits) / STREAMS;
  for (size_t pass = 0; pass < passes; pass++)
    for (size_t i = 0; i < length; i++)
#pragma unroll
      for (int part = 0; part < STREAMS; part++) (void)data[part * length + i];
  return passes * length * STREAMS * sizeof(bits);
}
