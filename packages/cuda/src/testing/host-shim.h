// Lets g++ compile a generated kernel. Threads are fibres that take turns at each barrier; see host-launcher.cc.

#pragma once

struct HostIndex {
  unsigned x;
};
struct HostThread {
  HostIndex thread, block, threads, blocks;
  void (*barrier)(bool wholeBlock);
};
static HostThread* current;

#define threadIdx current->thread
#define blockIdx current->block
#define blockDim current->threads
#define gridDim current->blocks
#define __syncthreads() current->barrier(true)
#define __syncwarp() current->barrier(false)
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ static inline
#define __launch_bounds__(...)
#define __shared__ static
// Thread 0 runs first, and fills it with NaN.
#define DYNAMIC_SHARED(bytes)                              \
  alignas(128) static unsigned char dynamic_shared[bytes]; \
  if (threadIdx.x == 0) __builtin_memset(dynamic_shared, 0xff, bytes)
#define __cvta_global_to_generic(address) (address)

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

// Every thread of a warp must shuffle alike. Two sets of cells take turns, so one barrier is enough.
static inline unsigned __shfl_xor_sync(unsigned, unsigned word, int apart) {
  static unsigned cells[2][1024], turns[1024];
  if (apart < 0 || apart >= 32) __builtin_trap();
  unsigned* set = cells[turns[threadIdx.x]++ % 2];
  set[threadIdx.x] = word;
  __syncwarp();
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

extern "C" float fmaxf(float, float);
extern "C" float exp2f(float);
#define __expf expf

static inline unsigned to_tf32(float x) { return x != x ? 0x7fffe000u : (__float_as_uint(x) + 0x1000) & ~0x1fffu; }

// PTX's m16n8k8 layout: thread 4g + t has a(g or g + 8, t or t + 4), b(t or t + 4, g) and c(g or g + 8, 2t or 2t + 1).
// m16n8k16 is the same in words, each of which holds two neighbours along the inner axis.
template <float (*multiply)(unsigned, unsigned)>
static void multiply_words(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0,
                           unsigned b1) {
  static unsigned cells[2][1024][6], turns[1024];
  auto* warp = cells[turns[threadIdx.x]++ % 2] + threadIdx.x / 32 * 32;
  const unsigned lane = threadIdx.x % 32, own[] = {a0, a1, a2, a3, b0, b1};
  for (int i = 0; i < 6; ++i) warp[lane][i] = own[i];
  __syncwarp();
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 8; ++k) {
      unsigned a = warp[lane / 4 * 4 + k % 4][k / 4 * 2 + i / 2],
               b = warp[(lane % 4 * 2 + i % 2) * 4 + k % 4][4 + k / 4];
      c[i] += multiply(a, b);
    }
  }
}

static float dot_tf32(unsigned a, unsigned b) { return __uint_as_float(a) * __uint_as_float(b); }
static float dot_f16(unsigned a, unsigned b) {
  return from_f16(a) * from_f16(b) + from_f16(a >> 16) * from_f16(b >> 16);
}
static float dot_bf16(unsigned a, unsigned b) {
  return dot_tf32(a << 16, b << 16) + dot_tf32(a & ~0xffffu, b & ~0xffffu);
}
#define multiply_tiles multiply_words<dot_tf32>
#define multiply_tiles_f16 multiply_words<dot_f16>
#define multiply_tiles_bf16 multiply_words<dot_bf16>
