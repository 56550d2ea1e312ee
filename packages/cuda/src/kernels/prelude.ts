/**
 * What every generated kernel starts with. It includes no header. The parts that only a GPU can run are behind
 * `__CUDA_ARCH__`; the tests' host shim supplies its own.
 */
export const PRELUDE = `
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
#define FN __device__ __forceinline__

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };
template <int N, int Buffers, int Sizes> struct Batch { u64 addresses[N][Buffers]; i64 sizes[N][Sizes]; };

#ifdef __CUDA_ARCH__
FN float from_f16(u16 bits) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
FN u16 to_f16(float x) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; }
// One instruction. Results too small for a normal float are 0.
FN float quick_exp2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
#define DYNAMIC_SHARED(bytes) extern __shared__ __align__(128) u8 dynamic_shared[]
FN i32 opaque(i32 x) { asm("" : "+r"(x)); return x; }
FN i64 opaque(i64 x) { asm("" : "+l"(x)); return x; }
// Within a unit in the last place, in one instruction. Subnormal numbers count as 0.
FN float quick_reciprocal(float x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#else
FN float quick_reciprocal(float x) { return 1 / x; }
FN float quick_exp2(float x) { return exp2f(x); }
template <class T> FN T opaque(T x) { return x; }
#endif
FN float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }
// 1 + erf(slope * x), or half of that, in half the work of erff. The slope is a positive constant. The polynomial is a
// minimax fit of log2(erfc), within 1.1e-7 of erfc, and falls for ever.
FN float erf_sum(float x, float slope, bool halved) {
  const float t = fabsf(x), c = slope, c2 = c * c, c4 = c2 * c2;
  float p = -1.77160291e-5f * c4 * c4 * t + 2.17535999e-4f * c4 * c2 * c;
  p = ((p * t - 7.63395394e-4f * c4 * c2) * t - 1.91743334e-3f * c4 * c) * t + 2.91956626e-2f * c4;
  p = ((p * t - 0.148876697f * c2 * c) * t - 0.918341815f * c2) * t - 1.62791312f * c;
  const float tail = quick_exp2(p * t - halved);
  return x < 0 ? tail : 2 - halved - tail;
}
#define INFINITE __uint_as_float(0x7f800000u)
FN float from_bf16(u16 bits) { return __uint_as_float((u32)bits << 16); }
FN u16 to_bf16(float x) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
#endif
}

// Arithmetic on the bits of 16-bit floats. A float has more than twice their digits, so both forms round alike.
#define AS_HALVES(name, type, sign) FN u16 name##_##type(u16 a, u16 b) { \\
  asm(#name ".rn." #type " %0, %0, %1;" : "+h"(a) : "h"(b)); \\
  return a; \\
}
#define AS_FLOATS(name, type, sign) FN u16 name##_##type(u16 a, u16 b) { \\
  return to_##type(from_##type(a) sign from_##type(b)); \\
}
#define ARITHMETIC(form, type) form(add, type, +) form(sub, type, -) form(mul, type, *)
#ifdef __CUDA_ARCH__
ARITHMETIC(AS_HALVES, f16)
#else
ARITHMETIC(AS_FLOATS, f16)
#endif
#if __CUDA_ARCH__ >= 900
ARITHMETIC(AS_HALVES, bf16)
#else
ARITHMETIC(AS_FLOATS, bf16)
#endif

// An odd address is one more than the place where the real address is kept. It lets a CUDA graph follow a buffer.
template <class T> FN T* resolve(u64 address) {
  // A plain cast would give generic loads, which are slower and may not pass a store to shared memory.
  return (T*)__cvta_global_to_generic(address & 1 ? *(const u64*)__cvta_global_to_generic(address - 1) : address);
}

template <class T> FN T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> FN T minimum(T a, T b) { return a < b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
template <> FN float maximum(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
template <> FN float minimum(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#endif
template <class T> FN T quotient(T a, T b) { return b == 0 ? 0 : T(-1) < 0 && b == T(-1) ? T(0 - (u64)a) : a / b; }
template <class T> FN T remainder_of(T a, T b) { return b == 0 || (T(-1) < 0 && b == T(-1)) ? 0 : a % b; }
template <class T> FN T shift_left(T a, T b) { return (u64)b < 8 * sizeof(T) ? T((u64)a << b) : 0; }
template <class T> FN T shift_right(T a, T b) { return (u64)b < 8 * sizeof(T) ? a >> b : a < 0 ? T(-1) : 0; }
template <class T> FN T power(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : 1) : 0;
  u64 result = 1;
  for (u64 square = base, left = exponent; left; left >>= 1, square *= square) if (left & 1) result *= square;
  return T(result);
}
template <class T, class F> FN T saturate(F x, T low, T high) {
  return x != x ? 0 : x <= (F)low ? low : x >= (F)high ? high : (T)x;
}

// One byte of a word. In the last places of 2^23 it needs no conversion instruction, which has a quarter of the speed.
FN float from_u8(u32 word, int byte) { return __uint_as_float(__byte_perm(word, 0x4b000000, 0x7650 + byte)) - 8388608; }
FN float from_i8(u32 word, int byte) { return __uint_as_float(__byte_perm(word ^ 0x80808080, 0x4b000000, 0x7650 + byte)) - 8388736; }
// x / scale for a quantiser. One step of Newton's method makes a product as exact, and needs no branch.
FN float steps_of(float x, float scale) {
  const float inverse = 1 / scale, guess = x * inverse, better = fmaf(fmaf(-guess, scale, x), inverse, guess);
  return fabsf(better) > 0 ? better : guess;
}
// The nearest four bytes, with ties to even. They saturate, and NaN gives 0.
#ifdef __CUDA_ARCH__
#define ROUND_TO(type, kind, low, high) FN u32 round_to_##type(float a, float b, float c, float d) { \\
  u32 word; \\
  asm("{ .reg .s32 a, b, c, d; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4;" \\
      "cvt.pack.sat." #kind ".s32.b32 c, d, c, 0; cvt.pack.sat." #kind ".s32.b32 %0, b, a, c; }" \\
      : "=r"(word) : "f"(a), "f"(b), "f"(c), "f"(d)); \\
  return word; \\
}
#else
#define ROUND_TO(type, kind, low, high) FN u32 round_to_##type(float a, float b, float c, float d) { \\
  const auto byte = [](float x) { return (u32)(u8)saturate<type>(rintf(x), low, high); }; \\
  return byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24; \\
}
#endif
ROUND_TO(i8, s8, -128, 127)
ROUND_TO(u8, u8, 0, 255)

FN float from_e5m2(u8 bits) { return from_f16(bits << 8); }
FN float from_e4m3(u8 bits) {
  return (bits & 127) == 127 ? INFINITE - INFINITE : 256 * from_f16((bits & 128) << 8 | (bits & 127) << 7);
}
#if __CUDA_ARCH__ >= 890
#define TO_FLOAT8(format, fraction, least, largest) FN u8 to_##format(float x) { \\
  u16 pair; \\
  asm("cvt.rn.satfinite." #format "x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x)); \\
  return pair; \\
}
#else
// Adding a power of two whose last place is the format's rounds to that place, and leaves the count of them in the bits.
#define TO_FLOAT8(format, fraction, least, largest) FN u8 to_##format(float x) { \\
  const float magnitude = minimum<float>(fabsf(x), largest); \\
  const u32 binade = maximum<u32>(__float_as_uint(magnitude) >> 23, 127 + least), magic = (binade + 23 - fraction) << 23; \\
  const u32 code = __float_as_uint(magnitude + __uint_as_float(magic)) - magic + ((binade - 127 - least) << fraction); \\
  return x != x ? 127 : code | (__float_as_uint(x) >> 24 & 128); \\
}
#endif
TO_FLOAT8(e4m3, 3, -6, 448)
TO_FLOAT8(e5m2, 2, -14, 57344)

// Swaps x between the threads of a warp whose numbers differ by the bit apart. The whole warp must call it.
template <class T> FN T exchange(T x, i32 apart) {
  union { u32 words[(sizeof(T) + 3) / 4]; T value; } both = {};
  both.value = x;
#pragma unroll
  for (u32 i = 0; i < sizeof(both) / 4; ++i) both.words[i] = __shfl_xor_sync(0xffffffffu, both.words[i], apart);
  return both.value;
}

template <class T> struct Ranked { T value; i32 at; };
template <class T> FN Ranked<T> better(Ranked<T> a, Ranked<T> b, bool wins) {
  const bool aIsNan = a.value != a.value, bIsNan = b.value != b.value;
  return (a.value == b.value || (aIsNan && bIsNan) ? b.at < a.at : bIsNan || wins) ? b : a;
}
template <class T> FN Ranked<T> argmax(Ranked<T> a, Ranked<T> b) { return better(a, b, b.value > a.value); }
template <class T> FN Ranked<T> argmin(Ranked<T> a, Ranked<T> b) { return better(a, b, b.value < a.value); }

// An index that is no constant would put the words in memory.
FN u32 word_of(Pack<u32, 4> x, u32 i) { return i & 2 ? (i & 1 ? x.at[3] : x.at[2]) : i & 1 ? x.at[1] : x.at[0]; }

FN Pack<u32, 4> philox(u64 counter, u32 k0, u32 k1) {
  u32 a = (u32)counter, b = (u32)(counter >> 32), c = 0, d = 0;
#pragma unroll
  for (int round = 0; round < 10; ++round, k0 += 0x9e3779b9u, k1 += 0xbb67ae85u) {
    const u64 first = (u64)0xd2511f53u * a, second = (u64)0xcd9e8d57u * c;
    a = (u32)(second >> 32) ^ b ^ k0;
    c = (u32)(first >> 32) ^ d ^ k1;
    b = (u32)second;
    d = (u32)first;
  }
  return {{a, b, c, d}};
}
`;
