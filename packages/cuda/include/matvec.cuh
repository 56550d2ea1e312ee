// The parts of a matrix-vector kernel. A thread holds a chunk of each of a few rows, as they lie in memory, and
// multiplies them by the same chunk of the vector in float32.

// For data that is read once. With `ld.global.nc`, ptxas would move the load below the wait for the kernel before.
template <int Words>
FN Pack<u32, Words> load_once(const void* from) {
#ifdef __CUDA_ARCH__
  Pack<u32, Words> words;
  if constexpr (Words == 4) {
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
                 : "l"(from));
  } else {
    asm volatile("ld.global.L1::no_allocate.v2.u32 {%0,%1}, [%2];" : "=r"(words.at[0]), "=r"(words.at[1]) : "l"(from));
  }
  return words;
#else
  return *(const Pack<u32, Words>*)from;
#endif
}

// The bytes of `exponent`, with its byte number `To` replaced by byte number `from` of `word`.
template <int To>
FN float with_byte(u32 exponent, u32 word, int from) {
  return __uint_as_float(__byte_perm(word, exponent, (0x7654 & ~(15 << 4 * To)) | from << 4 * To));
}

// Each format reads element `i` of a word as a float that is `offset` too high.
struct Float32 {
  static constexpr int bits = 32;
  __device__ float at(u32 word, int) const { return __uint_as_float(word); }
};

struct Float16 {
  static constexpr int bits = 16;
  __device__ float at(u32 word, int i) const { return from_f16(word >> 16 * i); }
};

struct BFloat16 {
  static constexpr int bits = 16;
  __device__ float at(u32 word, int i) const { return from_bf16(word >> 16 * i); }
};

// A field is set into the mantissa of a power of two, since converting an integer is four times slower. Taking that power
// off again is one more instruction, and leaving it on costs five bits of the sum, which only `Exact` sums need.
template <int Bits, bool Exact>
struct Fields {
  static constexpr int bits = Bits, each = 8 / Bits;
  static constexpr float offset = Exact || Bits == 8 ? -(1 << (Bits - 1)) : 128;
  __device__ float at(u32 word, int i) const {
    if constexpr (Bits == 8) return with_byte<1>(0x47000000, word, i) - (32768 - offset);
    const float raised = with_byte<2>(0x43000000, word >> Bits * (i % each) & 0x01010101u * ((1 << Bits) - 1), i / each);
    return Exact ? raised - (128 - offset) : raised;
  }
};

template <int Bits>
struct Table {
  static constexpr int bits = Bits;
  const float* numbers;
  __device__ float at(u32 word, int i) const { return numbers[word >> Bits * i & ((1 << Bits) - 1)]; }
};

// Adds to each row's sum its products with the `Count` elements of a chunk from `First` on.
template <int First, int Count, class Format, int Rows, int Words, int Chunk>
FN void add_products(float (&sums)[Rows], Format format, const Pack<u32, Words> (&rows)[Rows], const float (&x)[Chunk]) {
  constexpr int each = 32 / Format::bits;
#pragma unroll
  for (int i = First; i < First + Count; ++i) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) sums[row] += format.at(rows[row].at[i / each], i % each) * x[i];
  }
}

template <int First, int Count, int Chunk>
FN float sum_of(const float (&x)[Chunk]) {
  float sums[4] = {};
#pragma unroll
  for (int i = 0; i < Count; ++i) sums[i % 4] += x[First + i];
  return sums[0] + sums[1] + (sums[2] + sums[3]);
}

// Sums `Count` numbers, a power of two, over a warp. Lane l gets the total of number l · Count / 32. At each step a lane
// hands over half of what it has, so this takes far fewer shuffles than a sum for each would.
template <int Count, int Apart = 16, int Size>
FN float warp_totals(float (&numbers)[Size]) {
  const bool upper = threadIdx.x & Apart;
  if constexpr (Count == 1) numbers[0] += exchange(numbers[0], Apart);
#pragma unroll
  for (int i = 0; i < Count / 2; ++i) {
    const float low = numbers[i], high = numbers[i + Count / 2];
    numbers[i] = (upper ? high : low) + exchange(upper ? low : high, Apart);
  }
  if constexpr (Apart > 1) return warp_totals<(Count + 1) / 2, Apart / 2>(numbers);
  return numbers[0];
}
