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

static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  const unsigned long both = static_cast<unsigned long>(high) << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (both >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
  return word;
}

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
extern "C" float fmaf(float, float, float);
extern "C" float exp2f(float);
#define __expf expf

static inline unsigned to_tf32(float x) { return x != x ? 0x7fffe000u : (__float_as_uint(x) + 0x1000) & ~0x1fffu; }

// What a warp's threads bring to one instruction. Two sets take turns, as for a shuffle.
template <class T>
static const T* gather_warp(const T& own) {
  static T cells[2][1024];
  static unsigned turns[1024];
  T* set = cells[turns[threadIdx.x]++ % 2];
  set[threadIdx.x] = own;
  __syncwarp();
  return set + threadIdx.x / 32 * 32;
}

static inline bool __any_sync(unsigned, bool own) {
  const bool* votes = gather_warp(own);
  for (int i = 0; i < 32; ++i) own |= votes[i];
  return own;
}

// The layouts are PTX's, as include/mma.cuh describes them. The two functions give one of a word's Count elements.
template <int Count, float (*ofLeft)(unsigned, int), float (*ofRight)(unsigned, int) = ofLeft, class Sum>
__attribute__((optimize("O2"))) static void mma_words(Sum (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  struct Words {
    float at[6][Count];
  } own;
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < Count; ++j) own.at[i][j] = i < 4 ? ofLeft(a[i], j) : ofRight(b[i - 4], j);
  }
  const Words* warp = gather_warp(own);
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 8; ++k) {
      const float* left = warp[lane / 4 * 4 + k % 4].at[k / 4 * 2 + i / 2];
      const float* right = warp[(lane % 4 * 2 + i % 2) * 4 + k % 4].at[4 + k / 4];
      float sum = 0;
      for (int j = 0; j < Count; ++j) sum += left[j] * right[j];
      c[i] += static_cast<Sum>(sum);
    }
  }
}

static float tf32_in(unsigned word, int) { return __uint_as_float(word & ~0x1fffu); }
static float f16_in(unsigned word, int half) { return from_f16(word >> 16 * half); }
static float bf16_in(unsigned word, int half) { return __uint_as_float(word >> 16 * half << 16); }
static float s8_in(unsigned word, int byte) { return static_cast<signed char>(word >> 8 * byte); }
static float u8_in(unsigned word, int byte) { return word >> 8 * byte & 0xff; }
static inline float from_e4m3(unsigned char bits);
static float e4m3_in(unsigned word, int byte) { return from_e4m3(word >> 8 * byte); }
#define mma_tf32 mma_words<1, tf32_in>
#define mma_f16 mma_words<2, f16_in>
#define mma_bf16 mma_words<2, bf16_in>
#define mma_s8 mma_words<4, s8_in>
#define mma_u8 mma_words<4, u8_in, s8_in>
#define mma_e4m3 mma_words<4, e4m3_in>

static inline unsigned late(unsigned word) { return word; }
static inline unsigned shared_offset(const void* address) { return reinterpret_cast<unsigned long>(address); }

// Thread 4g + t gets halves 2t and 2t + 1 of row g of each matrix, or of its column g.
template <bool Transposed, class Chunk>
static Chunk load_halves(const Chunk* row) {
  const Chunk* rows = gather_warp(*row);
  const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  Chunk result = {};
  for (int i = 0; i < 4; ++i) {
    for (unsigned half = 0; half < 2; ++half) {
      const unsigned down = Transposed ? 2 * t + half : g, across = Transposed ? g : 2 * t + half;
      result.at[i] |= (rows[8 * i + down].at[across / 2] >> across % 2 * 16 & 0xffff) << 16 * half;
    }
  }
  return result;
}
#define load_matrices load_halves<false>
#define load_transposed_matrices load_halves<true>
