// Convolutions with no stride, and their filters' gradients, for few channels. A block loads a box of pixels and the halo
// around it once, and every tap reads that from shared memory. A matmul would load each pixel again for each tap, which
// bounds it long before Tensor Cores do. The kernel that includes this supplies the loads and the stores.

// A batch of images. A 2D one has a depth of 1.
template <class Int>
struct Images {
  Int depth, height, width;

  // Calls a loader for a chunk of the pixel at a place, which may be outside the image.
  template <class Visit>
  METHOD void visit(Visit visit, Chunk* to, Int sample, Int z, Int y, Int x, Int chunk, Int chunks) const {
    const bool isInside = (z >= 0) & (z < depth) & (y >= 0) & (y < height) & (x >= 0) & (x < width) & (chunk < chunks);
    visit(to, isInside ? ((sample * depth + z) * height + y) * width + x : 0, isInside ? chunk : 0, isInside);
  }
};

// The results are Deep planes of lines of 16 pixels. A warp takes Lines neighbouring lines and all Filters, and the channels
// pass 32 bytes at a time. Thread 4g + t holds the pixels g and g + 8 of each line, and runs of Run filters.
template <class T, class Int, int Warps, int Deep, int Lines, int Filters, int Run, int Planes, int Rows, int Columns>
struct HaloConvolution {
  static constexpr int kThreads = 32 * Warps, kHigh = Warps / Deep * Lines;
  static constexpr int kPitch = 15 + Columns, kHaloLines = kHigh + Rows - 1;
  static constexpr int kPixels = (Deep + Planes - 1) * kHaloLines * kPitch;
  // One plane of the window. The next arrives while this one is used.
  typedef SharedTile<T, Rows * Columns * Filters, 2> Weights;

  Accumulator sums[Lines][Filters / 8] = {};

  static METHOD u32 warp_plane() { return threadIdx.x / 32 / (Warps / Deep); }
  static METHOD u32 warp_line() { return threadIdx.x / 32 % (Warps / Deep) * Lines; }

  // (z, y, x) is the halo's corner. The filters' loader takes a row for each filter and tap.
  template <class X, class W>
  METHOD void convolve(u8* shared, Images<Int> images, Int sample, Int z, Int y, Int x, Int chunks, Int firstFilter,
                       Int filters, X pixels, W weights) {
    Chunk* const halo = (Chunk*)shared + 2 * Weights::kChunks;
    const auto tile = [&](u32 turn) INLINED { return Weights{(Chunk*)shared + turn % 2 * Weights::kChunks}; };
    const auto each_pixel = [&](Int start, auto visit) INLINED {
#pragma unroll 3
      for (u32 pixel = threadIdx.x / 2; pixel < kPixels; pixel += kThreads / 2) {
        const u32 line = pixel / kPitch, across = pixel % kPitch, half = threadIdx.x % 2;
        images.visit(visit, halo + line * 2 * kPitch + within_line(across, half), sample, z + line / kHaloLines,
                     y + line % kHaloLines, x + across, start + half, chunks);
      }
    };
    const auto each_weight = [&](u32 turn, auto visit) INLINED {
      tile(turn).template share<kThreads>([&](Chunk* to, u32 row, u32 half) INLINED {
        const Int filter = minimum<Int>(firstFilter + column_of<Run>(row % Filters), filters - 1);
        const Int chunk = turn / Planes * 2 + half, tap = turn % Planes * Rows * Columns + row / Filters;
        visit(to, filter * (Planes * Rows * Columns) + tap, chunk < chunks ? chunk : 0, chunk < chunks);
      });
    };

    const u32 turns = (chunks + 1) / 2 * Planes;
    each_weight(0, weights.fetch);
#pragma unroll 1
    for (u32 turn = 0; turn < turns; ++turn) {
      const u32 plane = turn % Planes;
      if (plane == 0) {
        if (turn > 0) __syncthreads();
        each_pixel(turn / Planes * 2, pixels.fetch);
      }
      wait_for_copies();
      if (plane == 0) each_pixel(turn / Planes * 2, pixels.finish);
      each_weight(turn, weights.finish);
      __syncthreads();
      if (turn + 1 < turns) each_weight(turn + 1, weights.fetch);
      multiply(halo + ((warp_plane() + plane) * kHaloLines + warp_line()) * 2 * kPitch, tile(turn));
    }
  }

 private:
  // Any eight neighbours share no bank.
  static METHOD u32 within_line(u32 across, u32 half) { return 2 * across + (half ^ across / 4 % 2); }

  // A line of pixels is loaded once, and serves a line of results for each row of the window.
  METHOD void multiply(const Chunk* lines, Weights weights) {
    const u32 lane = threadIdx.x % 32;
    UNROLLED(column, Columns) {
      RightFragment<T> b[Rows][Filters / 16][2];
      UNROLLED(row, Rows) UNROLLED(n, Filters / 16) {
        weights.load_by_columns(b[row][n], (row * Columns + column) * Filters + 16 * n, 0);
      }
      UNROLLED(line, Lines + Rows - 1) {
        const Chunk x = load_matrices(lines + line * 2 * kPitch + within_line(column + lane % 16, lane / 16));
        const LeftFragment<T> a = {{x.at[0], x.at[1], x.at[2], x.at[3]}};
        UNROLLED(row, Rows) if (line >= row && line - row < Lines) {
          UNROLLED(n, Filters / 8) mma(sums[line - row][n], a, b[row][n / 2][n % 2]);
        }
      }
    }
  }
};

// A block sums over boxes of Lines lines, for Rows × Columns taps of one plane of the window. Its four warps each take 16
// of its Filters and 16 of its Channels, and where that leaves several with the same ones, they share out the lines.
template <class T, class Int, int Lines, int Filters, int Channels, int Rows, int Columns>
struct HaloGradient {
  static constexpr bool kHalves = T::kInWord == 2;
  static constexpr int kInChunk = 4 * T::kInWord, kWide = 2 * kInChunk, kPitch = kWide + Columns - 1;
  static constexpr int kSharing = 4 * 256 / (Filters * Channels), kOwnLines = Lines / kSharing;
  // A pixel's chunks are padded, so that the pixels that a warp loads together share no bank.
  static constexpr int kPadding = kHalves ? 1 : 2;
  static constexpr int kOfImage = Channels / kInChunk + kPadding, kOfGradient = Filters / kInChunk + kPadding;

  Accumulator sums[Rows][Columns][2] = {};

  static METHOD u32 warp_filter() { return threadIdx.x / 32 % (Filters / 16) * 16; }
  static METHOD u32 warp_channel() { return threadIdx.x / 32 / (Filters / 16) % (Channels / 16) * 16; }
  static METHOD u32 warp_share() { return kSharing == 1 ? 0 : threadIdx.x / 32 / (4 / kSharing); }

  // Adds the box at (z, y, x) of the gradient. `by` goes from there to the image's pixel under the block's first tap.
  template <class X, class Y>
  METHOD void add_box(u8* shared, Images<Int> images, Images<Int> gradients, Images<Int> by, Int sample, Int z, Int y,
                      Int x, Int channel, Int channels, Int filter, Int filters, X image, Y gradient) {
    Chunk* const dy = (Chunk*)shared;
    Chunk* const halo = dy + Lines * kWide * kOfGradient;
    const auto each_chunk = [&](auto ofImage, auto ofGradient) INLINED {
      each_in<Lines + Rows - 1, kPitch, kOfImage>(halo, [&](Chunk* to, u32 line, u32 across, u32 chunk) INLINED {
        images.visit(ofImage, to, sample, z + by.depth, y + by.height + line, x + by.width + across,
                     channel / kInChunk + chunk, (channels + kInChunk - 1) / kInChunk);
      });
      each_in<Lines, kWide, kOfGradient>(dy, [&](Chunk* to, u32 line, u32 across, u32 chunk) INLINED {
        gradients.visit(ofGradient, to, sample, z, y + line, x + across, filter / kInChunk + chunk,
                        (filters + kInChunk - 1) / kInChunk);
      });
    };
    __syncthreads();
    each_chunk(image.fetch, gradient.fetch);
    wait_for_copies();
    each_chunk(image.finish, gradient.finish);
    __syncthreads();
    const u32 first = warp_share() * kOwnLines;
    const Int beyond = x + kWide - gradients.width;
    if (beyond > 0 || y + Lines > gradients.height) {
      multiply<true>(dy + first * kWide * kOfGradient, halo + first * kPitch * kOfImage, gradients.height - y - first,
                     gradients.width - x);
    } else {
      multiply<false>(dy + first * kWide * kOfGradient, halo + first * kPitch * kOfImage, 0, 0);
    }
  }

  // Calls store(sum, row, column, filter, channel) for each of this thread's sums.
  template <class Store>
  METHOD void each_sum(Store store) const {
    const u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    UNROLLED(row, Rows) UNROLLED(column, Columns) UNROLLED(n, 2) UNROLLED(i, 4) {
      const u32 filter = kHalves ? g + i / 2 * 8 : 2 * g + i / 2;
      const u32 channel = kHalves ? 8 * n + 2 * t + i % 2 : 4 * t + i % 2 * 2 + n;
      store(sums[row][column][n][i], row, column, warp_filter() + filter, warp_channel() + channel);
    }
  }

 private:
  template <int High, int Wide, int Padded, class Visit>
  static METHOD void each_in(Chunk* box, Visit visit) {
    constexpr u32 kChunks = Padded - kPadding;
#pragma unroll 4
    for (u32 pixel = threadIdx.x / kChunks; pixel < High * Wide; pixel += 128 / kChunks) {
      visit(box + pixel * Padded + threadIdx.x % kChunks, pixel / Wide, pixel % Wide, threadIdx.x % kChunks);
    }
  }

  // The pixels of a line are the inner axis. In Tf32 a thread loads two neighbours, which permutes the sums.
  template <int Padded>
  static METHOD Chunk fragments_of(const Chunk* line, u32 first) {
    const u32 lane = threadIdx.x % 32;
    if constexpr (kHalves) {
      return load_transposed_matrices(line + (lane / 16 * 8 + lane % 8) * Padded + first / 8 + lane / 8 % 2);
    } else {
      const auto* const own = (const Pack<u32, 2>*)(line + lane % 4 * Padded) + first / 2 + lane / 4;
      const Pack<u32, 2> low = own[0], high = own[4 * 2 * Padded];
      return {{low.at[0], low.at[1], high.at[0], high.at[1]}};
    }
  }

  // A box that IsCut has only `high` lines and `wide` pixels of the gradient. The zeros beyond those would turn an infinite
  // pixel of the image into NaN, so they meet no pixel.
  template <bool IsCut>
  METHOD void multiply(const Chunk* dy, const Chunk* halo, Int high, Int wide) {
    u32 masks[2];
    UNROLLED(i, 2) {
      const Int pixel = (threadIdx.x % 4 + 4 * i) * T::kInWord;
      masks[i] = !IsCut || pixel + T::kInWord <= wide ? ~0u : pixel < wide ? 0xffff : 0;
    }
    LeftFragment<T> a[Rows];
    UNROLLED(line, kOwnLines + Rows - 1) {
      if (line < kOwnLines) {
        const Chunk x = fragments_of<kOfGradient>(dy + line * kWide * kOfGradient, warp_filter());
        a[line % Rows] = {{x.at[0], x.at[1], x.at[2], x.at[3]}};
      }
      UNROLLED(column, Columns) {
        const Chunk x = fragments_of<kOfImage>(halo + (line * kPitch + column) * kOfImage, warp_channel());
        UNROLLED(row, Rows) if (line >= row && line - row < kOwnLines && (!IsCut || line - row < high)) {
          UNROLLED(n, 2) {
            const RightFragment<T> b = {{x.at[n] & masks[0], x.at[2 + n] & masks[1]}};
            mma(sums[row][column][n], a[(line - row) % Rows], b);
          }
        }
      }
    }
  }
};
