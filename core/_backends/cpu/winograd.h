// Winograd's F(2 x 2, 3 x 3), after convolution.h. A position is a tile: 4 x 4 of the source, and
// 2 x 2 of the target. Each side is transformed to 16 values a channel, which meet as 16 groups.

constexpr int VALUES = 16, TILES = 48;  // at a time, so that their values stay in the second cache

typedef float Eight __attribute__((vector_size(32), aligned(4)));  // channels
#define AT(pointer) (*(Eight*)(pointer))

// `taps` has the offset of each pixel's channels in turn.
static void from_source(const float* tile, const int64* taps, int64 channels, float* values) {
  for (int64 c = 0; c < channels; c += 8) {
    Eight half[4][4], x[4];
    UNROLLED(j, 4) {
      UNROLLED(i, 4) x[i] = AT(tile + taps[(4 * i + j) * channels] + c);
      half[0][j] = x[0] - x[2], half[1][j] = x[1] + x[2];
      half[2][j] = x[2] - x[1], half[3][j] = x[1] - x[3];
    }
    UNROLLED(i, 4) {
      const Eight *h = half[i], y[4] = {h[0] - h[2], h[1] + h[2], h[2] - h[1], h[1] - h[3]};
      UNROLLED(j, 4) AT(values + (4 * i + j) * channels + c) = y[j];
    }
  }
}

// `line` leads from a tile's first row to its second.
static void to_target(const float* values, int64 width, int64 line, float* tile) {
  for (int64 c = 0; c < width; c += 8) {
    Eight half[2][4], x[4];
    UNROLLED(j, 4) {
      UNROLLED(i, 4) x[i] = AT(values + (4 * i + j) * width + c);
      half[0][j] = x[0] + x[1] + x[2], half[1][j] = x[1] - x[2] - x[3];
    }
    UNROLLED(i, 2) {
      AT(tile + i * line + c) = half[i][0] + half[i][1] + half[i][2];
      AT(tile + i * line + width + c) = half[i][1] - half[i][2] - half[i][3];
    }
  }
}

// The transpose of `to_target`.
static void from_target(const float* tile, int64 width, int64 line, float* values) {
  for (int64 c = 0; c < width; c += 8) {
    Eight half[4][2];
    UNROLLED(j, 2) {
      const Eight a = AT(tile + j * width + c), b = AT(tile + line + j * width + c);
      half[0][j] = a, half[1][j] = a + b, half[2][j] = a - b, half[3][j] = -b;
    }
    UNROLLED(i, 4) {
      const Eight *h = half[i], y[4] = {h[0], h[0] + h[1], h[0] - h[1], -h[1]};
      UNROLLED(j, 4) AT(values + (4 * i + j) * width + c) = y[j];
    }
  }
}

// Some tiles' values on both sides, with the tables that `multiply_groups` takes.
struct Values {
  const int64 channels, width;
  float *const source, *const target;
  int64 source_rows[TILES], target_rows[TILES], *const counting, *const weight_rows;

  // A row's padding keeps the rows of one product from meeting in a set of the cache.
  Values(int64 channels, int64 width)
      : channels(channels), width(width), source(new float[TILES * VALUES * (channels + 1)]),
        target(new float[TILES * VALUES * width]), counting(new int64[channels]),
        weight_rows(new int64[channels]) {
    for (int m = 0; m < TILES; ++m)
      source_rows[m] = m * VALUES * (channels + 1), target_rows[m] = m * VALUES * width;
    for (int c = 0; c < channels; ++c) counting[c] = c, weight_rows[c] = c * VALUES * width;
  }
  ~Values() { delete[] source, delete[] target, delete[] counting, delete[] weight_rows; }
};

// Calls `use(values, count, starts, start of the chunk)` for each few tiles, once their source's
// values are there.
template <class Use>
static void for_tiles(const Source& source, const Target& target, const Phase& phase,
                      const Chunk* chunks, int64 chunk_count, float* buffer, const float* data,
                      Use use) {
  Values values(source.channels, target.width / 4);
  for (const Chunk* chunk = chunks; chunk < chunks + chunk_count; ++chunk) {
    const float* a = padded(source, data, *chunk, buffer);
    for (int64 first = 0, end = positions_in(phase, *chunk); first < end; first += TILES) {
      const int64 count = least(TILES, end - first);
      for (int m = 0; m < count; ++m)
        from_source(a + phase.positions[first + m], phase.taps, values.channels,
                    values.source + values.source_rows[m]);
      use(values, count, phase.starts + first, start_of(target, *chunk));
    }
  }
}

extern "C" void fill_target_by_tiles(const Source& source, const Target& target, const Phase* phase,
                                     int64, const Chunk* chunks, int64 chunk_count, float* buffer,
                                     const float* data, const float* weights, float* out) {
  for_tiles(source, target, *phase, chunks, chunk_count, buffer, data,
            [&](Values& v, int64 count, const int64* starts, int64 start) {
    multiply_groups({v.target, v.source, weights, v.target_rows, v.source_rows, v.counting,
                     count, v.channels, VALUES * v.width, false}, v.width, v.channels);
    for (int m = 0; m < count; ++m)
      to_target(v.target + v.target_rows[m], v.width, target.slab_size / 2,
                out + start + starts[m]);
  });
}

extern "C" void fill_weights_by_tiles(const Source& source, const Target& target,
                                      const Phase* phase, int64, const Chunk* chunks,
                                      int64 chunk_count, float* buffer, const float* data,
                                      const float* given, float* weights) {
  bool adds = false;
  for_tiles(source, target, *phase, chunks, chunk_count, buffer, data,
            [&](Values& v, int64 count, const int64* starts, int64 start) {
    for (int m = 0; m < count; ++m)
      from_target(given + start + starts[m], v.width, target.slab_size / 2,
                  v.target + v.target_rows[m]);
    multiply_groups({weights, v.source, v.target, v.weight_rows, v.counting, v.source_rows,
                     v.channels, count, VALUES * v.width, adds}, v.width, v.channels);
    adds = true;
  });
}
