/* The calling thread's rounding direction, and whether it flushes subnormals to zero. */
#pragma once

#include <stdint.h>

#ifdef __x86_64__
static inline uint64_t get_float_mode(void) {
  return __builtin_ia32_stmxcsr() & ~0x3f; /* The low bits are the exception flags. */
}
static inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
static inline uint64_t get_float_mode(void) { return __builtin_arm_rsr64("fpcr"); }
static inline void set_float_mode(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif
