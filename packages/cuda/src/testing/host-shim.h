// Lets g++ compile a generated kernel. Threads are fibres that take turns at each barrier; see host-launcher.cc.

#pragma once

struct HostIndex {
  unsigned x;
};
struct HostThread {
  HostIndex thread, block;
  void (*barrier)();
};
static HostThread* current;

#define threadIdx current->thread
#define blockIdx current->block
#define __syncthreads() current->barrier()
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ static inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __builtin_assume(condition)

// clang-format off
#define SINTER_UNARY(X) \
  X(exp) X(expm1) X(log) X(log1p) X(sqrt) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) \
  X(asinh) X(acosh) X(atanh) X(erf) X(floor) X(ceil) X(rint) X(trunc) X(fabs)
#define SINTER_DECLARE_UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define SINTER_DECLARE_BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
SINTER_UNARY(SINTER_DECLARE_UNARY)
SINTER_DECLARE_BINARY(atan2) SINTER_DECLARE_BINARY(fmod) SINTER_DECLARE_BINARY(pow)

static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// clang-format on
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline float from_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static inline unsigned short to_f16(float x) { return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x)); }

// Every thread of the block must shuffle alike. Two sets of cells take turns, so one barrier is enough.
static inline unsigned __shfl_xor_sync(unsigned, unsigned word, int apart) {
  static unsigned cells[2][256], turns[256];
  if (apart < 0 || apart >= 32) __builtin_trap();
  unsigned* set = cells[turns[threadIdx.x]++ % 2];
  set[threadIdx.x] = word;
  current->barrier();
  return set[threadIdx.x ^ apart];
}

template <class T>
T atomicAdd(T* target, T update) {
  T old = *target;
  *target += update;
  return old;
}

template <class T>
T atomicCAS(T* target, T expected, T desired) {
  T old = *target;
  if (old == expected) *target = desired;
  return old;
}
