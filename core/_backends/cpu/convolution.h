// Convolution as a product whose left factor is read through two tables of offsets, so that no
// patches are copied out. For each output channel n,
//   out[starts[m] + n] = sum over k of a[rows[m] + columns[k] + first(n)] * b[k * width + n]
// where first(n) is the first input channel of n's group. With positions as rows and taps as
// columns it is a convolution, and the other way round it is the filter's gradient.

// These three mirror the classes of the same names in chunks.py, which describes them.
struct Source {
  int64 slabs, lines, pixels, channels, move, first, reach, slab_size;
  const int64 *line_starts, *spread;
  int64 spread_channels;
};
struct Phase {
  const int64 *starts, *positions, *taps;
  int64 tap_count, slabs, positions_a_slab;
};
struct Target {
  int64 sample_size, slab_size, width, group_width, group_channels;
};

struct Chunk { int64 sample, samples, slab, slabs; };

struct Product {
  float* out;
  const float *a, *b;
  const int64 *starts, *rows, *columns;
  int64 height, depth, width;
  bool adds;
};

// The sums for WIDTH channels of a few rows, which fill the registers.
template <int WIDTH, int ROWS> struct Tile {
  static constexpr int HEIGHT = ROWS, SIZE = WIDTH < LANES ? WIDTH : LANES, VECTORS = WIDTH / SIZE;
  typedef float Vector __attribute__((vector_size(4 * SIZE), aligned(4)));

  Vector sums[ROWS][VECTORS];
  const float* rows[ROWS];

  INLINE Tile(const Product& p, const float* a, int64 m) {
    UNROLLED(row, ROWS) {
      rows[row] = a + p.rows[least(m + row, p.height - 1)];  // past the end, it repeats the last
      UNROLLED(v, VECTORS) sums[row][v] = Vector{};
    }
  }

  INLINE void store(const Product& p, int64 m, int64 n, int count, bool adds) {
    UNROLLED(row, ROWS) if (m + row < p.height) {
      float* target = p.out + p.starts[m + row] + n;
      Vector* whole = (Vector*)target;
      if (count == WIDTH) {
        UNROLLED(v, VECTORS) whole[v] = adds ? whole[v] + sums[row][v] : sums[row][v];
      } else {
        Vector part[VECTORS];
        UNROLLED(v, VECTORS) part[v] = sums[row][v];
        store_part(target, (const float*)part, count, adds);
      }
    }
  }

  NOINLINE static void store_part(float* target, const float* sums, int count, bool adds) {
    for (int n = 0; n < count; ++n) target[n] = adds ? target[n] + sums[n] : sums[n];
  }
};

// A panel of b fits the first cache, and a block of a the second.
constexpr int PANEL_DEPTH = 288, BLOCK_ROWS = 384;

template <int WIDTH> using PanelTile = Tile<WIDTH, (WIDTH > LANES ? 6 : 8)>;

// Inlined, it would share the registers with its callers' loops.
template <int WIDTH> NOINLINE
static void multiply_tile(const Product& p, const float* a, const float* panel, int64 m, int64 k,
                          int64 n, int count) {
  typedef PanelTile<WIDTH> Sums;
  Sums tile(p, a, m);
  const int64 *column = p.columns + k, *end = p.columns + least(k + PANEL_DEPTH, p.depth);
  for (auto* b = (const typename Sums::Vector*)panel; column < end; ++column, b += Sums::VECTORS)
    UNROLLED(row, Sums::HEIGHT) UNROLLED(v, Sums::VECTORS)
      tile.sums[row][v] += tile.rows[row][*column] * b[v];
  tile.store(p, m, n, count, p.adds || k);
}

// The rows from m to `stop` and one panel, for `count` channels of one group.
template <int WIDTH>
static void multiply_panel(const Product& p, const float* a, int64 m, int64 stop, int64 k, int64 n,
                           int count) {
  if constexpr (WIDTH > 4)
    if (count <= WIDTH / 2) return multiply_panel<WIDTH / 2>(p, a, m, stop, k, n, count);
  alignas(64) float panel[PANEL_DEPTH][WIDTH];
  for (int step = 0; step < least(PANEL_DEPTH, p.depth - k); ++step) {
    const float* source = p.b + (k + step) * p.width + n;
    if (count == WIDTH) __builtin_memcpy(panel[step], source, sizeof panel[step]);
    else for (int i = 0; i < WIDTH; ++i) panel[step][i] = i < count ? source[i] : 0;
  }
  for (; m < stop; m += PanelTile<WIDTH>::HEIGHT)
    multiply_tile<WIDTH>(p, a, panel[0], m, k, n, count);
}

static void multiply_groups(const Product& p, int64 group_width, int64 group_channels) {
  for (int64 block = 0; block < p.height; block += BLOCK_ROWS)
    for (int64 k = 0; k == 0 || k < p.depth; k += PANEL_DEPTH)
      for (int64 group = 0; group * group_width < p.width; ++group)
        for (int64 n = 0; n < group_width; n += 2 * LANES)
          multiply_panel<2 * LANES>(p, p.a + group * group_channels, block,
                                    least(block + BLOCK_ROWS, p.height), k, group * group_width + n,
                                    least(2 * LANES, group_width - n));
}

// Five rows divide the usual counts of taps with little to spare: 9, 15, 25, 27 and 49.
constexpr int DEPTHWISE_ROWS = 5, DEPTHWISE_DEPTH = 64;

// The channels from n on, each of which is a group, so that `a` is read by vectors too.
template <int WIDTH> static void multiply_channels(const Product& p, int64 m, int64 k, int64 n) {
  typedef Tile<WIDTH, DEPTHWISE_ROWS> Sums;
  typedef const typename Sums::Vector* Vectors;
  for (const int64 stop = least(k + DEPTHWISE_DEPTH, p.depth); n + WIDTH <= p.width; n += WIDTH) {
    Sums tile(p, p.a + n, m);
    for (int64 step = k; step < stop; ++step)
      UNROLLED(row, DEPTHWISE_ROWS) UNROLLED(v, Sums::VECTORS)
        tile.sums[row][v] += Vectors(tile.rows[row] + p.columns[step])[v]
                           * Vectors(p.b + step * p.width + n)[v];
    tile.store(p, m, n, WIDTH, p.adds || k);
  }
  if constexpr (WIDTH > 1)
    if (n < p.width) multiply_channels<(WIDTH > 4 ? WIDTH / 2 : 1)>(p, m, k, n);
}

static void multiply(const Product& p, const Target& target) {
  if (target.group_width > 1 || target.group_channels > 1)
    return multiply_groups(p, target.group_width, target.group_channels);
  for (int64 k = 0; k == 0 || k < p.depth; k += DEPTHWISE_DEPTH)
    for (int64 m = 0; m < p.height; m += DEPTHWISE_ROWS) multiply_channels<2 * LANES>(p, m, k, 0);
}

// What a chunk reads of the source, copied among the zeros of `buffer` unless there is none.
static const float* padded(const Source& s, const float* data, const Chunk& chunk, float* buffer) {
  const int64 line_size = s.pixels * s.channels, first = chunk.slab * s.move + s.first;
  auto line_at = [&](int64 sample, int64 slab, int64 line) {
    return data + (((chunk.sample + sample) * s.slabs + slab) * s.lines + line) * line_size;
  };
  if (!buffer) return line_at(0, first, 0);
  for (int64 sample = 0; sample < chunk.samples; ++sample)
    for (int64 slab = first; slab < first + s.reach; ++slab) {
      float* const copy = buffer + (sample * s.reach + slab - first) * s.slab_size;
      if (slab < 0 || slab >= s.slabs) __builtin_memset(copy, 0, 4 * s.slab_size);
      else for (int64 line = 0; line < s.lines; ++line) {
        const float* from = line_at(sample, slab, line);
        float* to = copy + s.line_starts[line];
        if (!s.spread) __builtin_memcpy(to, from, 4 * line_size);
        else for (int64 pixel = 0; pixel < s.pixels; ++pixel, from += s.channels)
          for (int64 i = 0; i < s.spread_channels; ++i) *to++ = from[s.spread[i]];
      }
    }
  return buffer;
}

static int64 start_of(const Target& target, const Chunk& chunk) {
  return chunk.sample * target.sample_size + chunk.slab * target.slab_size;
}

static int64 positions_in(const Phase& phase, const Chunk& chunk) {
  return chunk.samples * least(chunk.slabs, phase.slabs - chunk.slab) * phase.positions_a_slab;
}

// `weights` has each phase's rows in turn.
extern "C" void fill_target(const Source& source, const Target& target, const Phase* phases,
                            int64 phase_count, const Chunk* chunks, int64 chunk_count,
                            float* buffer, const float* data, const float* weights, float* out) {
  for (const Chunk* chunk = chunks; chunk < chunks + chunk_count; ++chunk) {
    const float *a = padded(source, data, *chunk, buffer), *b = weights;
    for (const Phase* phase = phases; phase < phases + phase_count; ++phase) {
      multiply({out + start_of(target, *chunk), a, b, phase->starts, phase->positions, phase->taps,
                positions_in(*phase, *chunk), phase->tap_count, target.width, false}, target);
      b += phase->tap_count * target.width;
    }
  }
}

// Here the target is given, and the one phase's `starts` are those of the rows of `weights`.
extern "C" void fill_weights(const Source& source, const Target& target, const Phase* phase, int64,
                             const Chunk* chunks, int64 chunk_count,
                             float* buffer, const float* data, const float* given, float* weights) {
  for (const Chunk* chunk = chunks; chunk < chunks + chunk_count; ++chunk)
    multiply({weights, padded(source, data, *chunk, buffer), given + start_of(target, *chunk),
              phase->starts, phase->taps, phase->positions,
              phase->tap_count, positions_in(*phase, *chunk), target.width, chunk > chunks},
             target);
}
