// Tensor Core fragments, and tiles in shared memory to load them from. A whole warp must call what takes a fragment.
// The instructions are behind __CUDA_ARCH__; the tests' host shim supplies its own.

#define INLINED __attribute__((always_inline))
#define METHOD __device__ inline INLINED
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// Element types. A word holds one Tf32 or two neighbours of the others. Compute capability 7.5 has only Half.
struct Tf32 {
  static constexpr int kInWord = 1;
};
struct Half {
  static constexpr int kInWord = 2;
};
struct Bfloat {
  static constexpr int kInWord = 2;
};

// Thread 4g + t of a warp holds these parts of each.
// 16 rows by 8 words of the inner axis: (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4).
template <class T>
struct LeftFragment {
  u32 at[4];
};
// 8 words of the inner axis by 8 columns: (t, g) and (t + 4, g).
template <class T>
struct RightFragment {
  u32 at[2];
};
// 16 rows by 8 columns: (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).
typedef float Accumulator[4];

// The 16 bytes that a thread moves at a time.
typedef Pack<u32, 4> Chunk;

#ifdef __CUDA_ARCH__
#define SUMS(c) "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
#define MMA(name, shape, type)                                                                               \
  FN void name(Accumulator& c, const u32 (&a)[4], const u32 (&b)[2]) {                                       \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                                     \
                 ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                \
                 : SUMS(c)                                                                                   \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                        \
  }
MMA(mma_tf32, "m16n8k8", "tf32")
MMA(mma_bf16, "m16n8k16", "bf16")
#if __CUDA_ARCH__ >= 800
MMA(mma_f16, "m16n8k16", "f16")
#else
FN void mma_f16(Accumulator& c, const u32 (&a)[4], const u32 (&b)[2]) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : SUMS(c)
                 : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
  }
}
#endif

FN u32 to_tf32(float x) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

// Loads four matrices of 8 × 8 halves, a word of each for a thread. Thread 8i + r names row r of matrix i.
#define LDMATRIX(name, mode)                                                               \
  FN Chunk name(const Chunk* row) {                                                        \
    Chunk x;                                                                               \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 {%0,%1,%2,%3}, [%4];"   \
                 : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3])              \
                 : "r"((u32)__cvta_generic_to_shared(row)));                               \
    return x;                                                                              \
  }
LDMATRIX(load_matrices, "")
LDMATRIX(load_transposed_matrices, ".trans")

FN u32 shared_offset(const void* address) { return __cvta_generic_to_shared(address); }
// The compiler starts no work on the word before this point.
FN u32 late(u32 word) {
  asm volatile("" : "+r"(word));
  return word;
}
#endif

#if __CUDA_ARCH__ >= 800
// Starts a copy from global to shared memory, or fills the chunk with zeros if it is not `wanted`.
FN void copy_async(Chunk* to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((u32)__cvta_generic_to_shared(to)),
               "l"(__cvta_generic_to_global(from)), "r"(wanted ? 16 : 0));
}
// Waits for this thread's copies.
FN void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
// Closes a group of this thread's copies, and waits for all but the latest Pending groups.
FN void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending>
FN void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
FN u32 pack(Half, float low, float high) {
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
FN u32 pack(Bfloat, float low, float high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
#else
FN void copy_async(Chunk* to, const void* from, bool wanted) { *to = wanted ? *(const Chunk*)from : Chunk{}; }
FN void commit_copies() {}
template <int Pending = 0>
FN void wait_for_copies() {}
FN u32 pack(Half, float low, float high) { return to_f16(low) | (u32)to_f16(high) << 16; }
FN u32 pack(Bfloat, float low, float high) { return to_bf16(low) | (u32)to_bf16(high) << 16; }
#endif
FN u32 pack(Tf32, float x) { return to_tf32(x); }

// c += a · b
FN void mma(Accumulator& c, const LeftFragment<Tf32>& a, const RightFragment<Tf32>& b) { mma_tf32(c, a.at, b.at); }
FN void mma(Accumulator& c, const LeftFragment<Half>& a, const RightFragment<Half>& b) { mma_f16(c, a.at, b.at); }
FN void mma(Accumulator& c, const LeftFragment<Bfloat>& a, const RightFragment<Bfloat>& b) { mma_bf16(c, a.at, b.at); }

// How a matrix reaches its tile. Both are called with (chunk, row, column, inside), and make the chunk zeros unless it
// is inside the matrix. `fetch` may only start a copy, and then `finish` completes the chunk once that has arrived.
template <class Fetch, class Finish>
struct Loader {
  Fetch fetch;
  Finish finish;
};
template <class Fetch, class Finish>
FN Loader<Fetch, Finish> loader(Fetch fetch, Finish finish) {
  return {fetch, finish};
}

// Elements that are loaded long before their use. They stay packed in words until they are released.
template <class Elements>
struct Held {
  union {
    Elements elements;
    Pack<u32, (sizeof(Elements) + 3) / 4> words;
  };
  METHOD Elements release() const {
    Held own = *this;
    UNROLLED(i, sizeof words / 4) own.words.at[i] = late(own.words.at[i]);
    return own.elements;
  }
};
template <class Elements>
FN Held<Elements> held(const Elements& elements) {
  Held<Elements> result = {};
  if constexpr (sizeof elements < 4) result.elements = elements;
  else result.words = *(const decltype(result.words)*)&elements;
  return result;
}

// The column of results to put at a place among right fragments, so that each thread's sums are runs of Run neighbours.
template <int Run>
FN u32 column_of(u32 place) {
  return place / (4 * Run) * (4 * Run) + place % 8 / 2 * Run + place % (4 * Run) / 8 * 2 + place % 2;
}

// Rows of an even number of chunks in shared memory. Neighbours in a row are swizzled, so that eight rows of a column
// share no bank. They stay within their 128 bytes, or else each asynchronous copy would be a request of its own.
template <class T, int Rows, int Columns>
struct SharedTile {
  static constexpr int kChunks = Rows * Columns;
  static constexpr u32 kGroup = Columns % 8 == 0 ? 8 : Columns % 4 == 0 ? 4 : 2;
  Chunk* chunks;

  // `top` is a multiple of 8. `left` is a multiple of a power of two that exceeds `column` and divides Columns.
  METHOD Chunk* at(u32 row, u32 column, u32 top = 0, u32 left = 0) const {
    const u32 own = (row * Columns + (column ^ row / (8 / kGroup) % kGroup)) * 16;
    return (Chunk*)((u8*)chunks + (own ^ left % kGroup * 16) + (top * Columns + left / kGroup * kGroup) * 16);
  }

  // Shares the chunks among a block's threads, and calls visit(chunk, row, column) for each of this thread's.
  template <int Threads, class Visit>
  METHOD void share(Visit visit) const {
    const u32 thread = threadIdx.x % Threads;
#pragma unroll
    for (u32 first = 0; first < kChunks; first += Threads) {
      constexpr bool kEven = Threads % Columns == 0;
      const u32 row = kEven ? first / Columns + thread / Columns : (first + thread) / Columns;
      const u32 column = (kEven ? thread : first + thread) % Columns;
      if (first + Threads <= kChunks || row < Rows) visit(at(row, column), row, column);
    }
  }

  // The 16 rows from `top`, and the two chunks from `left`.
  METHOD LeftFragment<T> left_fragment(u32 top, u32 left) const {
    const u32 lane = threadIdx.x % 32;
    const Chunk x = load_matrices(at(lane % 16, lane / 16, top, left));
    return {{x.at[0], x.at[1], x.at[2], x.at[3]}};
  }

  // The same part of the tile, whose rows are the columns of two fragments.
  METHOD void load_by_columns(RightFragment<T> (&b)[2], u32 top, u32 left) const {
    const u32 lane = threadIdx.x % 32;
    const Chunk x = load_matrices(at(lane / 16 * 8 + lane % 8, lane / 8 % 2, top, left));
    b[0] = {{x.at[0], x.at[1]}}, b[1] = {{x.at[2], x.at[3]}};
  }

  // The same part of a tile of halves, whose rows are the inner axis of two fragments.
  METHOD void load_by_rows(RightFragment<T> (&b)[2], u32 top, u32 left) const {
    const u32 lane = threadIdx.x % 32;
    const Chunk x = load_transposed_matrices(at(lane % 16, lane / 16, top, left));
    b[0] = {{x.at[0], x.at[1]}}, b[1] = {{x.at[2], x.at[3]}};
  }
};

// Adds to a warp's sums its part of the product of two tiles, the right one transposed, over `Steps` pairs of chunks. The
// warp has 16 rows from `top`, and again every `Stride` rows.
template <int Steps, int Stride, class Sum, int Stacked, class T, int Rows, int Columns, int Chunks>
METHOD void multiply_tiles(Sum (&sums)[Stacked][Columns / 8][4], SharedTile<T, Rows, Chunks> left, u32 top,
                           SharedTile<T, Columns, Chunks> right) {
  UNROLLED(step, Steps) {
    LeftFragment<T> a[Stacked];
    UNROLLED(m, Stacked) a[m] = left.left_fragment(top + Stride * m, 2 * step);
    UNROLLED(n, Columns / 16) {
      RightFragment<T> b[2];
      right.load_by_columns(b, 16 * n, 2 * step);
      UNROLLED(i, 2) UNROLLED(m, Stacked) mma(sums[m][2 * n + i], a[m], b[i]);
    }
  }
}
