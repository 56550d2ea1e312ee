// Attention for many queries, after FlashAttention-2 (Dao, 2023). A block holds a tile of queries in shared memory and
// takes them through tiles of keys, with a running softmax. Values arrive while the keys are multiplied, and the next
// keys while the values are. The kernel that includes this supplies the loads, the score function and the stores.

// What to subtract from scores whose highest is `top`. While they are all −∞, subtracting that would give NaN.
FN float shift_for(float top) { return top == -INFINITE ? 0 : top; }

// A warp takes 16 · Stacked queries, and Keys keys at a time. HeadDim and Width are the head dimensions of the keys and
// of the values. Thread 4g + t holds the rows g + 8h.
template <class T, class Int, int Warps, int Stacked, int Keys, int HeadDim, int Width>
struct Attention {
  static constexpr bool kHalves = T::kInWord == 2;
  static constexpr int kThreads = 32 * Warps, kHeld = 2 * Stacked, kRows = 16 * Stacked * Warps;
  static constexpr int kInChunk = 4 * T::kInWord;
  // Tiles are padded with zeros to the chunks that one step takes.
  static constexpr int kHeadChunks = (HeadDim / kInChunk + 1) / 2 * 2;
  static constexpr int kWidthChunks = kHalves ? (Width + 15) / 16 * 2 : (Width + 31) / 32 * 8;
  static constexpr int kEighths = kWidthChunks * kInChunk / 8;
  // How many neighbouring results a thread has.
  static constexpr int kRun = kHalves ? 2 : 4;

  typedef Accumulator Scores[Stacked][Keys / 8];
  struct Span {
    Int begin, end;
    METHOD void include(Span other) { begin = minimum(begin, other.begin), end = maximum(end, other.end); }
  };

  SharedTile<T, kRows, kHeadChunks> queries;
  SharedTile<T, Keys, kHeadChunks> keys;
  SharedTile<T, Keys, kWidthChunks> values;
  // The block's queries, less the last.
  Int firstRow, endRow;
  // For each row: the keys that it sees, its highest score, and this thread's part of the sum of its weights.
  Int firstKey[kHeld], lastKey[kHeld];
  float top[kHeld], total[kHeld];
  Accumulator mixed[Stacked][kEighths];

  METHOD Attention(u8* shared, Int first, Int end, Int keyCount) : firstRow(first), endRow(end), mixed{} {
    queries.chunks = (Chunk*)shared;
    keys.chunks = queries.chunks + queries.kChunks;
    values.chunks = keys.chunks + keys.kChunks;
    UNROLLED(h, kHeld) firstKey[h] = 0, lastKey[h] = keyCount - 1, top[h] = -INFINITE, total[h] = 0;
  }

  METHOD u32 warp_top() const { return threadIdx.x / 32 * 16 * Stacked; }
  METHOD Int unclamped_row(int h) const { return firstRow + warp_top() + threadIdx.x % 32 / 4 + 8 * h; }
  // A row beyond the last repeats it, because every thread must take part in the matmuls.
  METHOD Int row(int h) const { return minimum<Int>(unclamped_row(h), endRow - 1); }

  METHOD void add_sink(int h, float score) {
    top[h] = score;
    total[h] = threadIdx.x % 4 == 0 ? quick_exp(score - shift_for(score)) : 0;
  }

  // Takes in this block's share of the keys that its rows see, if `splits` blocks have the same rows. The bounds of the
  // rows differ only if Bounded. score(pair, row, key) turns the products with two neighbouring keys into scores.
  template <bool Bounded, class Q, class K, class V, class Score>
  METHOD void attend(Int split, Int splits, Q q, K k, V v, Score score) {
    each_chunk<HeadDim>(queries, firstRow, endRow, q.fetch);
    Span own = {firstKey[0], lastKey[0] + 1}, all = own;
    if constexpr (Bounded) own = warp_span(), all = block_span(own);
    if (firstRow + (Int)warp_top() >= endRow) own.end = 0;
    const Int skipped = all.begin / Keys, tiles = (all.end + Keys - 1) / Keys - skipped;
    const Int each = (tiles + splits - 1) / splits, begin = (skipped + split * each) * Keys;
    const Int end = tiles > 0 ? minimum<Int>(begin + each * Keys, all.end) : begin;

    if (begin < end) each_chunk<HeadDim>(keys, begin, end, k.fetch);
    wait_for_copies();
    each_chunk<HeadDim>(queries, firstRow, endRow, q.finish);
#pragma unroll 1
    for (Int start = begin; start < end; start += Keys) {
      const bool isSeen = start < own.end && start + Keys > own.begin;
      Scores scores = {};
      wait_for_copies();
      each_chunk<HeadDim>(keys, start, end, k.finish);
      __syncthreads();
      each_chunk<Width>(values, start, end, v.fetch);
      if (isSeen) multiply(scores, queries, keys);
      wait_for_copies();
      each_chunk<Width>(values, start, end, v.finish);
      __syncthreads();
      if (start + Keys < end) each_chunk<HeadDim>(keys, start + Keys, end, k.fetch);
      if (!isSeen) continue;
      apply(scores, start, score);
      weigh(scores);
      // A row's total keeps its NaN.
      multiply_values<true>(scores);
    }
    join_totals();
  }

  // Calls store(sums, row, column, top, total) for each of this thread's runs of results, which are not yet divided.
  template <class Store>
  METHOD void each_run(Store store) const {
    const int t = threadIdx.x % 4;
    UNROLLED(h, kHeld) UNROLLED(i, 2 * kEighths / kRun) {
      const int column = kHalves ? 8 * i + 2 * t : i / 2 * 32 + 8 * t + i % 2 * 4;
      float sums[kRun];
      UNROLLED(j, kRun) sums[j] = mixed[h / 2][kHalves ? i : i / 2 * 4 + j][h % 2 * 2 + (kHalves ? j : i % 2)];
      const bool isInside = unclamped_row(h) < endRow && (8 * kEighths == Width || column < Width);
      if (isInside) store(sums, unclamped_row(h), column, top[h], total[h]);
    }
  }

 protected:
  // Gives each of the four threads that share a row its whole total.
  METHOD void join_totals() {
    UNROLLED(h, kHeld) UNROLLED(bit, 2) total[h] += exchange(total[h], 1 << bit);
  }

  template <int Elements, int Rows, int Columns, class Visit>
  METHOD void each_chunk(SharedTile<T, Rows, Columns> tile, Int first, Int end, Visit visit) const {
    constexpr int kFilled = Elements / kInChunk;
    tile.template share<kThreads>([&](Chunk* chunk, Int row, Int column) INLINED {
      const bool isFilled = kFilled == Columns || column < kFilled;
      visit(chunk, minimum<Int>(first + row, end - 1), isFilled ? column : 0, isFilled && first + row < end);
    });
  }

  // The keys that any of the warp's rows sees. If there are none, it ends before it begins.
  METHOD Span warp_span() const {
    Span span = {1 << 30, 0};
    UNROLLED(h, kHeld) if (firstKey[h] <= lastKey[h]) span.include({firstKey[h], lastKey[h] + 1});
    UNROLLED(bit, 3) span.include(exchange(span, 4 << bit));
    return span;
  }

  // The warps meet in the tile of values, which is first filled after the next barrier.
  METHOD Span block_span(Span span) const {
    Span* const spans = (Span*)values.chunks;
    if (threadIdx.x % 32 == 0) spans[threadIdx.x / 32] = span;
    __syncthreads();
    UNROLLED(warp, Warps) span.include(spans[warp]);
    return span;
  }

  template <int Chunks>
  METHOD void multiply(Scores& scores, SharedTile<T, kRows, Chunks> rows, SharedTile<T, Keys, Chunks> columns) const {
    multiply_tiles<Chunks / 2, 16>(scores, rows, warp_top(), columns);
  }

  template <class Score>
  METHOD void apply(Scores& scores, Int start, Score score) const {
    const Int own = start + threadIdx.x % 4 * 2;
    UNROLLED(n, Keys / 8) UNROLLED(h, kHeld) score(scores[h / 2][n] + h % 2 * 2, row(h), own + 8 * n);
    bool isCut = false;
    UNROLLED(h, kHeld) isCut |= start < firstKey[h] || start + Keys - 1 > lastKey[h];
    if (!isCut) return;
    UNROLLED(h, kHeld) UNROLLED(n, Keys / 8) UNROLLED(i, 2) {
      const bool isHidden = 8 * n + i < firstKey[h] - own || 8 * n + i > lastKey[h] - own;
      if (isHidden) scores[h / 2][n][h % 2 * 2 + i] = -INFINITE;
    }
  }

  // Takes the scores into the running softmax, and leaves their weights in their place.
  METHOD void weigh(Scores& scores) {
    UNROLLED(h, kHeld) {
      const int m = h / 2, at = h % 2 * 2;
      float highest = top[h];
      UNROLLED(n, Keys / 8) highest = fmaxf(highest, fmaxf(scores[m][n][at], scores[m][n][at + 1]));
      UNROLLED(bit, 2) highest = fmaxf(highest, exchange(highest, 1 << bit));
      const float shift = shift_for(highest), fade = quick_exp(top[h] - shift);
      top[h] = highest;
      total[h] *= fade;
      UNROLLED(e, kEighths) UNROLLED(i, 2) mixed[m][e][at + i] *= fade;
      UNROLLED(n, Keys / 8) UNROLLED(i, 2) total[h] += scores[m][n][at + i] = quick_exp(scores[m][n][at + i] - shift);
    }
  }

  // The weights are left fragments just where they lie. Adding half of its last place rounds a Tf32, but for NaN.
  template <bool MayLoseNan = false>
  METHOD void multiply_values(const Scores& weights) {
    LeftFragment<T> a[Stacked];
    if constexpr (kHalves) {
      UNROLLED(n, Keys / 16) {
        UNROLLED(m, Stacked) UNROLLED(i, 4) {
          const float* const pair = weights[m][2 * n + i / 2] + i % 2 * 2;
          a[m].at[i] = pack(T(), pair[0], pair[1]);
        }
        UNROLLED(e, kEighths / 2) {
          RightFragment<T> b[2];
          values.load_by_rows(b, 16 * n, 2 * e);
          UNROLLED(i, 2) UNROLLED(m, Stacked) mma(mixed[m][2 * e + i], a[m], b[i]);
        }
      }
    } else {
      // A sum does not depend on the order of its terms, so words t and t + 4 of the inner axis are keys 2t and 2t + 1.
      // The columns are permuted too: a thread's chunk has its column of four fragments.
      const u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
      UNROLLED(n, Keys / 8) {
        UNROLLED(m, Stacked) UNROLLED(i, 4) {
          const float weight = weights[m][n][i % 2 * 2 + i / 2];
          a[m].at[i] = MayLoseNan ? __float_as_uint(weight) + 0x1000 : pack(T(), weight);
        }
        UNROLLED(e, kEighths / 4) {
          const Chunk even = *values.at(2 * t, g, 8 * n, 8 * e), odd = *values.at(2 * t + 1, g, 8 * n, 8 * e);
          UNROLLED(i, 4) UNROLLED(m, Stacked) mma(mixed[m][4 * e + i], a[m], RightFragment<T>{{even.at[i], odd.at[i]}});
        }
      }
    }
  }
};

// Joins four columns of a row's results from `splits` blocks, which are `pitch` floats apart. Each has its highest score
// and its total `Width` floats after the row's start. It gives the total.
template <int Width, class Int>
FN float join_splits(float (&sums)[4], const float* row, Int column, Int splits, Int pitch) {
  float top = -INFINITE, total = 0;
  for (Int i = 0; i < splits; ++i) top = fmaxf(top, row[i * pitch + Width]);
#pragma unroll 4
  for (Int i = 0; i < splits; ++i, row += pitch) {
    const float share = quick_exp(row[Width] - shift_for(top));
    const Pack<float, 4> part = *(const Pack<float, 4>*)(row + column);
    total += share * row[Width + 1];
    UNROLLED(j, 4) sums[j] += share * part.at[j];
  }
  return total;
}
