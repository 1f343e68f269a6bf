// Matrices of 16 rows in a warp's registers, and their products with tiles in shared memory.
// `Half` is the 16-bit type, `Offset` a signed integer, and THREADS the size of a block.

template <class T> struct Matrix {
  T* data;
  Offset by_row, by_column;
  INLINE T& at(int row, int column) const { return data[row * by_row + column * by_column]; }
  INLINE T* start_of(int row) const { return data + row * by_row; }
};

INLINE constexpr int padded(int width) { return (width + 15) / 16 * 16; }

// Of each 8 columns, a lane holds two neighbours in two rows. They are its elements 0 to 3.
INLINE int row_of(int element) { return threadIdx.x % 32 / 4 + element / 2 * 8; }
INLINE int column_of(int group, int element) {
  return group * 8 + threadIdx.x % 4 * 2 + element % 2;
}

template <class Merge> INLINE float across_row(float x, Merge merge) {
  x = merge(x, __shfl_xor_sync(0xffffffff, x, 1));
  return merge(x, __shfl_xor_sync(0xffffffff, x, 2));
}
INLINE float row_sum(float x) { return across_row(x, [](float a, float b) { return a + b; }); }
INLINE float row_peak(float x) {
  return across_row(x, [](float a, float b) { return fmaxf(a, b); });
}

// The result of a product.
template <int WIDTH> struct Floats {
  float at[padded(WIDTH) / 8][4] = {};

  // To the rows from `first` on, of the `count` that there are. Each is multiplied by its factor.
  INLINE void store(Matrix<Half> to, int first, int count, const float (&factors)[2]) const {
    EACH(half, 2) if (const int row = first + row_of(2 * half); row < count) {
      EACH(group, WIDTH / 8) {
        const float* pair = &at[group][2 * half];
        *(unsigned*)(to.start_of(row) + column_of(group, 0)) =
            packed(Half(), pair[0] * factors[half], pair[1] * factors[half]);
      }
    }
  }
};

// The left factor of a product, two elements to a word.
template <int WIDTH> struct Halves {
  unsigned at[padded(WIDTH) / 8][2];

  INLINE Halves(Matrix<Half> from, int first, int count) {
    EACH(group, padded(WIDTH) / 8) EACH(half, 2) {
      const int row = first + row_of(2 * half);
      const bool exists = row < count && group < WIDTH / 8;
      at[group][half] = exists ? *(const unsigned*)(from.start_of(row) + column_of(group, 0)) : 0;
    }
  }

  INLINE Halves(const Floats<WIDTH>& from) {
    EACH(group, WIDTH / 8) EACH(half, 2) {
      at[group][half] = packed(Half(), from.at[group][2 * half], from.at[group][2 * half + 1]);
    }
  }

  INLINE float element(int group, int element) const {
    return widen(Half{(unsigned short)(at[group][element / 2] >> element % 2 * 16)});
  }
};

// The right factor of a product, in shared memory. Its rows are padded to fall in different banks.
template <int ROWS, int WIDTH> struct alignas(16) Tile {
  Half at[ROWS][padded(WIDTH) + 8];

  INLINE void fetch(Matrix<Half> from, int first, int count) {
    constexpr int PIECES = padded(WIDTH) / 8;
    EACH(round, (ROWS * PIECES + THREADS - 1) / THREADS) {
      const int piece = round * THREADS + threadIdx.x;
      const int row = piece / PIECES, column = piece % PIECES * 8;
      const bool exists = first + row < count && column < WIDTH;
      if (ROWS * PIECES % THREADS == 0 || row < ROWS) {
        const Half* source = exists ? from.start_of(first + row) + column : from.data;
        start_copy(&at[row][column], source, exists);
      }
    }
  }

  // left @ (COUNT rows from `first` on).T
  template <int COUNT>
  INLINE Floats<COUNT> dotted_with(const Halves<WIDTH>& left, int first) const {
    const int lane = threadIdx.x % 32;
    Floats<COUNT> result;
    EACH(k, padded(WIDTH) / 16) EACH(n, COUNT / 16) {
      unsigned right[4];
      const int row = first + 16 * n + lane / 16 * 8 + lane % 8;
      load_matrices<false>(right, &at[row][16 * k + lane / 8 % 2 * 8]);
      EACH(half, 2) multiply_add(Half(), result.at[2 * n + half], left.at[2 * k], right + 2 * half);
    }
    return result;
  }

  // sum += weights @ (COUNT rows from `first` on)
  template <int COUNT>
  INLINE void mix_into(Floats<WIDTH>& sum, const Floats<COUNT>& weights, int first) const {
    const int lane = threadIdx.x % 32;
    const Halves<COUNT> left(weights);
    EACH(k, COUNT / 16) EACH(n, padded(WIDTH) / 16) {
      unsigned right[4];
      load_matrices<true>(right, &at[first + 16 * k + lane % 16][16 * n + lane / 16 * 8]);
      EACH(half, 2) multiply_add(Half(), sum.at[2 * n + half], left.at[2 * k], right + 2 * half);
    }
  }
};

// Calls `use(start, stage)` for each wanted tile of STEP rows, while `fetch` copies the next one.
template <int STEP, class IsWanted, class Fetch, class Use>
INLINE void stream_tiles(int start, int stop, IsWanted is_wanted, Fetch fetch, Use use) {
  const auto first_from = [&](int start) {
    while (start < stop && !is_wanted(start)) start += STEP;
    return start;
  };
  start = first_from(start);
  if (start < stop) fetch(start, 0);
  for (int stage = 0; start < stop; stage ^= 1) {
    const int next = first_from(start + STEP);
    finish_copies();
    __syncthreads();
    if (next < stop) fetch(next, stage ^ 1);
    use(start, stage);
    start = next;
  }
}
