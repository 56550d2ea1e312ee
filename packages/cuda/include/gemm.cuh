// A matmul of two matrices whose inner axis is last. A convolution is the same with its left matrix gathered from an image.
// Tiles of 128 bytes along that axis pass through a ring of stages in shared memory. On compute capability 9.0 each four
// warps multiply them together with wgmma; elsewhere each warp does so with mma. The kernel that includes this supplies
// the loads and the stores.

struct Int8 {};
struct Uint8 {};
struct E4m3 {};

#ifdef __CUDA_ARCH__
#define FOUR(kind, c) "+" #kind(c[0]), "+" #kind(c[1]), "+" #kind(c[2]), "+" #kind(c[3])
#define BYTE_MMA(name, Sum, kind, types)                                                                        \
  FN void name(Sum(&c)[4], const u32(&a)[4], const u32(&b)[2]) {                                                \
    asm volatile("mma.sync.aligned.m16n8k32.row.col." types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : FOUR(kind, c)                                                                                \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                           \
  }
#define QUARTERED_MMA(name, types)                                                                \
  FN void name(i32(&c)[4], const u32(&a)[4], const u32(&b)[2]) {                                  \
    UNROLLED(i, 4) {                                                                              \
      asm volatile("mma.sync.aligned.m8n8k16.row.col." types " {%0,%1}, {%2}, {%3}, {%0,%1};"     \
                   : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])                                   \
                   : "r"(a[i]), "r"(b[i / 2]));                                                   \
    }                                                                                             \
  }
#if __CUDA_ARCH__ >= 800
BYTE_MMA(mma_s8, i32, r, "s32.s8.s8.s32")
BYTE_MMA(mma_u8, i32, r, "s32.u8.s8.s32")
#else
QUARTERED_MMA(mma_s8, "s32.s8.s8.s32")
QUARTERED_MMA(mma_u8, "s32.u8.s8.s32")
#endif
BYTE_MMA(mma_e4m3, float, f, "f32.e4m3.e4m3.f32")
#endif

// The right operand of bytes is Int8, or E4m3 beside E4m3.
FN void mma(i32 (&c)[4], const LeftFragment<Int8>& a, const RightFragment<Int8>& b) { mma_s8(c, a.at, b.at); }
FN void mma(i32 (&c)[4], const LeftFragment<Uint8>& a, const RightFragment<Uint8>& b) { mma_u8(c, a.at, b.at); }
FN void mma(Accumulator& c, const LeftFragment<E4m3>& a, const RightFragment<E4m3>& b) { mma_e4m3(c, a.at, b.at); }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define SIXTEEN(kind, c, n) FOUR(kind, c[n]), FOUR(kind, c[n + 1]), FOUR(kind, c[n + 2]), FOUR(kind, c[n + 3])
#define FIRST_32 \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NEXT_32                                                                                                    \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59," \
  "%60,%61,%62,%63"
// Starts to add the product of 64 rows and Columns columns, over 32 bytes of the inner axis, to the sums of four warps.
#define WGMMA(T, Sum, kind, types, options)                                                                \
  template <int Columns>                                                                                   \
  FN void wgmma(T, Sum(*c)[4], u64 a, u64 b) {                                                             \
    if constexpr (Columns == 64) {                                                                         \
      asm volatile("wgmma.mma_async.sync.aligned.m64n64" types " {" FIRST_32 "}, %32, %33, 1" options ";"  \
                   : SIXTEEN(kind, c, 0), SIXTEEN(kind, c, 4)                                              \
                   : "l"(a), "l"(b));                                                                      \
    } else {                                                                                               \
      asm volatile("wgmma.mma_async.sync.aligned.m64n128" types " {" FIRST_32 "," NEXT_32 "}, %64, %65, 1" options ";" \
                   : SIXTEEN(kind, c, 0), SIXTEEN(kind, c, 4), SIXTEEN(kind, c, 8), SIXTEEN(kind, c, 12)   \
                   : "l"(a), "l"(b));                                                                      \
    }                                                                                                      \
  }
WGMMA(Half, float, f, "k16.f32.f16.f16", ", 1, 1, 0, 0")
WGMMA(Bfloat, float, f, "k16.f32.bf16.bf16", ", 1, 1, 0, 0")
WGMMA(E4m3, float, f, "k32.f32.e4m3.e4m3", ", 1, 1")
WGMMA(Int8, i32, r, "k32.s32.s8.s8", "")
WGMMA(Uint8, i32, r, "k32.s32.u8.s8", "")

// Describes rows of 128 bytes, swizzled as a SharedTile's are. Each eight of them start at a multiple of 1,024.
FN u64 descriptor_of(const Chunk* first) {
  return (u32)__cvta_generic_to_shared(first) % (1 << 18) / 16 | 1 << 16 | 64ull << 32 | 1ull << 62;
}
// Keeps the compiler from moving a use of a sum across the instructions that wait for it.
FN void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
FN void pin(i32& sum) { asm volatile("" : "+r"(sum)::"memory"); }
#endif

// A warp has Stacked fragments of 16 rows, which lie 64 rows apart, and all of the block's columns. A stage holds Steps
// times 32 bytes of the inner axis. Thread 4g + t holds the rows g and g + 8 of each fragment, and runs of Run columns.
template <class T, class Sum, class Int, int Warps, int Stacked, int Columns, int Run, int Stages, int Steps>
struct Gemm {
  static constexpr int kThreads = 32 * Warps, kRows = 16 * Stacked * Warps;
  typedef SharedTile<T, kRows, 8> Left;
  typedef SharedTile<T, Columns, 8> Right;

  Sum sums[Stacked][Columns / 8][4] = {};

  static METHOD u32 warp_top() { return threadIdx.x / 128 * 64 * Stacked + threadIdx.x / 32 % 4 * 16; }

  // The loaders are called with a row of their tile, a chunk of the whole inner axis, and whether that is within `depth`.
  template <class A, class B>
  METHOD void multiply(u8* shared, Int depth, A a, B b) {
    Chunk* const ring = (Chunk*)(shared + -shared_offset(shared) % 1024);
    const auto left = [&](u32 stage) INLINED { return Left{ring + stage * (Left::kChunks + Right::kChunks)}; };
    const auto right = [&](u32 stage) INLINED { return Right{left(stage).chunks + Left::kChunks}; };
    const auto each_chunk = [&](u32 stage, Int start, auto ofLeft, auto ofRight) INLINED {
      const Int chunk = start + threadIdx.x % 8;
      const bool isInside = chunk < depth;
      if (Steps < 4 && threadIdx.x % 8 >= 2 * Steps) return;
      left(stage).template share<kThreads>([&](Chunk* to, u32 row, u32) INLINED {
        ofLeft(to, row, isInside ? chunk : 0, isInside);
      });
      right(stage).template share<kThreads>([&](Chunk* to, u32 row, u32) INLINED {
        ofRight(to, column_of<Run>(row), isInside ? chunk : 0, isInside);
      });
    };

    pin_sums();
    UNROLLED(stage, kAhead) {
      if (stage == 0 || 8 * stage < depth) each_chunk(stage, 8 * stage, a.fetch, b.fetch);
      commit_copies();
    }
    u32 reading = 0, writing = kAhead % Stages;
#pragma unroll 1
    for (Int start = 0; start < (Stages == 1 ? 1 : depth); start += 8) {
      wait_for_copies<kAhead - 1>();
      each_chunk(reading, start, a.finish, b.finish);
      publish();
      begin_products(left(reading), right(reading));
      if (Stages > 1 && start + 8 * kAhead < depth) each_chunk(writing, start + 8 * kAhead, a.fetch, b.fetch);
      commit_copies();
      end_products<kLag>(left(reading), right(reading));
      reading = reading + 1 == Stages ? 0 : reading + 1;
      writing = writing + 1 == Stages ? 0 : writing + 1;
    }
    if constexpr (kLag > 0) end_products<0>({}, {});
    pin_sums();
  }

 private:
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // With stages to spare, one stage's products go on while the next are begun.
  static constexpr int kLag = Stages > 3;

  METHOD void publish() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
  }
  METHOD void begin_products(Left left, Right right) {
    constexpr int kWide = Columns < 128 ? Columns : 128;
    const u64 a = descriptor_of(left.chunks + threadIdx.x / 128 * 64 * Stacked * 8), b = descriptor_of(right.chunks);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLLED(step, Steps) UNROLLED(m, Stacked) UNROLLED(n, Columns / kWide) {
      wgmma<kWide>(T(), sums[m] + n * kWide / 8, a + 64 * 8 * m + 2 * step, b + kWide * 8 * n + 2 * step);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }
  template <int Pending>
  METHOD void end_products(Left, Right) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  }
  METHOD void pin_sums() {
    UNROLLED(m, Stacked) UNROLLED(n, Columns / 8) UNROLLED(i, 4) pin(sums[m][n][i]);
  }
#else
  static constexpr int kLag = 0;

  METHOD void publish() { __syncthreads(); }
  METHOD void begin_products(Left, Right) {}
  template <int>
  METHOD void end_products(Left left, Right right) {
    multiply_tiles<Steps, 64>(sums, left, warp_top(), right);
  }
  METHOD void pin_sums() {}
#endif
  // How many stages are loading.
  static constexpr int kAhead = Stages == 1 ? 1 : Stages - 1 - kLag;
};
