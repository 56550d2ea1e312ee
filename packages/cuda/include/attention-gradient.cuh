// Sums over attention's scores, which are computed again from their operands: a softmax's statistics, or a matmul with
// terms that follow from the scores. A block owns rows of the result, so the order of every sum is fixed. With
// Transposed its rows are keys, and what attention.cuh calls keys are queries.

// Second is the head dimension of a second pair of operands, or 0. With no Width the sums are the statistics.
template <class T, class Int, int Warps, int Stacked, int Keys, int HeadDim, int Second, int Width, bool Transposed>
struct ScoreReduction : Attention<T, Int, Warps, Stacked, Keys, HeadDim, Width ? Width : 8> {
  typedef Attention<T, Int, Warps, Stacked, Keys, HeadDim, Width ? Width : 8> Base;
  typedef typename Base::Span Span;
  typedef typename Base::Scores Scores;
  static constexpr int kSecondChunks = (Second / Base::kInChunk + 1) / 2 * 2;

  SharedTile<T, Base::kRows, kSecondChunks> secondRows;
  SharedTile<T, Keys, kSecondChunks> secondColumns;
  Int columns;

  METHOD ScoreReduction(u8* shared, Int first, Int end, Int count) : Base(shared, first, end, count), columns(count) {
    secondRows.chunks = this->values.chunks + this->values.kChunks;
    secondColumns.chunks = secondRows.chunks + secondRows.kChunks;
  }

  // keys_of(query) gives the keys that a query sees, which differ only if Bounded. term(first, second, row, column)
  // turns the products with two neighbouring columns into terms, in `first`.
  template <bool Bounded, class A, class B, class C, class D, class X, class KeysOf, class Term>
  METHOD void reduce(A a, B b, C secondA, D secondB, X x, KeysOf keys_of, Term term) {
    const Int firstRow = this->firstRow, endRow = this->endRow, warpRow = firstRow + this->warp_top();
    this->template each_chunk<HeadDim>(this->queries, firstRow, endRow, a.fetch);
    if constexpr (Second > 0) this->template each_chunk<Second>(secondRows, firstRow, endRow, secondA.fetch);
    Span own = {0, columns}, all = own;
    if constexpr (Bounded && !Transposed) {
      UNROLLED(h, Base::kHeld) {
        const Span seen = keys_of(this->row(h));
        this->firstKey[h] = seen.begin, this->lastKey[h] = seen.end - 1;
      }
      own = this->warp_span(), all = this->block_span(own);
    }
    // The first tile from `start` on that the block needs, and whether this warp does. All warps find the same tile.
    const auto next_from = [&](Int start, bool& isSeen) INLINED {
      if constexpr (Bounded && Transposed) {
        for (; start < columns; start += Keys) {
          bool byBlock = false, byWarp = false;
          UNROLLED(i, (Keys + 31) / 32) {
            const Span seen = keys_of(minimum<Int>(start + (32 * i + threadIdx.x % 32) % Keys, columns - 1));
            byBlock |= seen.begin < minimum<Int>(firstRow + Base::kRows, seen.end) && seen.end > firstRow;
            byWarp |= seen.begin < warpRow + 16 * Stacked && seen.end > warpRow;
          }
          isSeen = __any_sync(0xffffffffu, byWarp);
          if (__any_sync(0xffffffffu, byBlock)) break;
        }
      } else {
        isSeen = start < own.end && start + Keys > own.begin;
      }
      isSeen &= warpRow < endRow;
      return start;
    };
    const auto fetch = [&](Int start) INLINED {
      this->template each_chunk<HeadDim>(this->keys, start, columns, b.fetch);
      if constexpr (Second > 0) this->template each_chunk<Second>(secondColumns, start, columns, secondB.fetch);
    };

    bool isNextSeen = false;
    Int next = next_from(all.begin / Keys * Keys, isNextSeen);
    if (next < all.end) fetch(next);
    wait_for_copies();
    this->template each_chunk<HeadDim>(this->queries, firstRow, endRow, a.finish);
    if constexpr (Second > 0) this->template each_chunk<Second>(secondRows, firstRow, endRow, secondA.finish);
#pragma unroll 1
    while (next < all.end) {
      const Int start = next;
      const bool isSeen = isNextSeen;
      Scores first = {}, second = {};
      wait_for_copies();
      this->template each_chunk<HeadDim>(this->keys, start, columns, b.finish);
      if constexpr (Second > 0) this->template each_chunk<Second>(secondColumns, start, columns, secondB.finish);
      __syncthreads();
      if constexpr (Width > 0) this->template each_chunk<Width>(this->values, start, columns, x.fetch);
      next = next_from(start + Keys, isNextSeen);
      if (isSeen) {
        this->multiply(first, this->queries, this->keys);
        if constexpr (Second > 0) this->multiply(second, secondRows, secondColumns);
        make_terms(first, second, start, term);
      }
      wait_for_copies();
      if constexpr (Width > 0) this->template each_chunk<Width>(this->values, start, columns, x.finish);
      __syncthreads();
      if (next < all.end) fetch(next);
      if (!isSeen) continue;
      if constexpr (Width > 0) this->multiply_values(first);
      else this->weigh(first);
    }
    if constexpr (Width == 0) this->join_totals();
  }

  // Calls store(row, top, total) once for each row. An empty row's total is NaN, as e^(−∞ + ∞) is.
  template <class Store>
  METHOD void each_row(Store store) const {
    UNROLLED(h, Base::kHeld) {
      const float top = this->top[h], total = top == -INFINITE ? top - top : this->total[h];
      if (threadIdx.x % 4 == 0 && this->unclamped_row(h) < this->endRow) store(this->unclamped_row(h), top, total);
    }
  }

 private:
  template <class Term>
  METHOD void make_terms(Scores& first, Scores& second, Int start, Term term) const {
    const Int own = start + threadIdx.x % 4 * 2;
    UNROLLED(n, Keys / 8) UNROLLED(h, Base::kHeld) {
      term(first[h / 2][n] + h % 2 * 2, second[h / 2][n] + h % 2 * 2, this->row(h), own + 8 * n);
    }
    if (start + Keys <= columns) return;
    UNROLLED(n, Keys / 8) UNROLLED(m, Stacked) UNROLLED(i, 4) {
      if (own + 8 * n + i % 2 >= columns) first[m][n][i] = Width > 0 ? 0 : -INFINITE;
    }
  }
};
