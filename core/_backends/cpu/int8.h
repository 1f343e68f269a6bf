// x @ weight.T in integers, after dot.h. The weight is (integer - zero point) * scale. Each group
// of x is rounded to 255 levels of its own, x = base + level * step, so an outlier coarsens only its
// group. That group's part of a result is then
//   scale * (step * sum(level * integer) + base * sum(integer) - zero point * sum(x)).

typedef signed char int8;
typedef unsigned char uint8;

// A scale serves `block` of a row's elements: all, or a multiple of UNIT.
struct Sizes { int64 rows, columns, depth, is_int4, block, scales_a_row; };

constexpr int UNIT = 32;    // rows are padded to a multiple of it
constexpr int GROUP = 64;   // elements, at most
constexpr int ONES = 0x01010101;
constexpr int64 WORK_A_PART = 1 << 19, WORK_A_LOAD = 4;  // in multiplications

// Vectors that run along a row hold no more than a UNIT of bytes.
constexpr int SHORT = LANES < 8 ? LANES : 8;
typedef Vectors<SHORT>::Floats ShortFloats;
typedef Vectors<SHORT>::Ints ShortInts;

struct Product : Sizes {
  const float* x;
  const int8* integers;
  const float* scales;
  const int8* zero_points;  // or null
  float* out;
  const int64 padded = parts_in(depth, UNIT) * UNIT;

  // The longest run, up to a power of two, that lies in one block.
  int64 run(int64 longest) const {
    return block < depth ? least(block & -block, longest) : longest;
  }

  int64 scale_index(int64 n, int64 k) const {
    return n * scales_a_row + (block < depth ? unsigned(k) / unsigned(block) : 0);
  }

  // A row of the weight as padded bytes: where it lies, or else in `spare`.
  const int8* row(int64 n, int8* __restrict__ spare) const {
    if (!is_int4 && depth == padded) return integers + n * depth;
    const int64 bytes = is_int4 ? parts_in(depth, 2) : depth;
    const int8* stored = integers + n * bytes;
    if (!is_int4) __builtin_memcpy(spare, stored, bytes);
    else for (int64 i = 0; i < bytes; ++i)
      spare[2 * i] = ((stored[i] & 15) ^ 8) - 8, spare[2 * i + 1] = stored[i] >> 4;
    for (int64 k = depth; k < padded; ++k) spare[k] = 0;
    return spare;
  }
};

// Rounding

// For one group, or with vectors for a group in each lane.
template <class T> struct Range { T base, step, sum; };

// With vectors, a lane's group is the bytes that `dot` gives it: four from each vector of levels.
template <class T> static Range<T> round_run(const float* x, int64 count, uint8* levels) {
  constexpr bool IS_ONE_GROUP = sizeof(T) == sizeof(float);
  constexpr int SPAN = IS_ONE_GROUP ? SHORT : 4, PARTS = IS_ONE_GROUP ? 1 : 4, BYTES = 4 * SHORT;
  ShortFloats lows[4], highs[4], steps[4], inverses[4], sum = {};
  UNROLLED(v, 4) lows[v] = highs[v] = load<ShortFloats>(x + v * SHORT);
  for (int64 k = 0; k < count; k += BYTES) UNROLLED(v, 4) {
    const auto each = load<ShortFloats>(x + k + v * SHORT);
    lows[v % PARTS] = smaller(lows[v % PARTS], each);
    highs[v % PARTS] = larger(highs[v % PARTS], each);
    sum += each;
  }
  UNROLLED(v, PARTS) {
    lows[v] = across<SPAN>(lows[v], smaller<ShortFloats>);
    highs[v] = across<SPAN>(highs[v], larger<ShortFloats>);
    steps[v] = larger((highs[v] - lows[v]) * (1.f / STEPS), ShortFloats{} + __FLT_MIN__);
    inverses[v] = 1 / steps[v];
  }
  for (int64 k = 0; k < count; k += BYTES) {
    ShortInts rounded[4];
    UNROLLED(v, 4) {
      const auto above = load<ShortFloats>(x + k + v * SHORT) - lows[v % PARTS];
      rounded[v] = __builtin_convertvector(above * inverses[v % PARTS] + 0.5f, ShortInts);
    }
    for (int i = 0; i < BYTES; ++i) levels[k + i] = ((const int*)rounded)[i] + LOWEST_LEVEL;
  }
  ShortFloats bases[4];
  UNROLLED(v, PARTS) bases[v] = lows[v] - float(LOWEST_LEVEL) * steps[v];
  // Adding sum - sum lets a NaN or an infinity show in the result.
  if constexpr (IS_ONE_GROUP) {
    const float whole = total(sum);
    return {bases[0][0] + (whole - whole), steps[0][0], whole};
  } else {
    Range<T> range = {sum - sum, {}, sum};
    UNROLLED(lane, SHORT) {
      range.base[lane] += bases[4 * lane / SHORT][4 * lane % SHORT];
      range.step[lane] = steps[4 * lane / SHORT][4 * lane % SHORT];
    }
    return range;
  }
}

// Some rows of x, rounded in runs.
template <class T> struct Rounded {
  const int64 run, runs, pitch;  // which keeps the rows from meeting in a set of the cache
  Scratch<uint8> levels;
  Scratch<Range<T>> ranges;

  Rounded(const Product& p, int64 first, int64 rows, int64 run)
      : run(run), runs(parts_in(p.padded, run)), pitch(p.padded | 64),
        levels(rows * pitch), ranges(rows * runs) {
    Scratch<float> last(run);
    for (int64 m = 0; m < rows; ++m)
      for (int64 k = 0, number = 0; k < p.padded; k += run, ++number) {
        const float* x = p.x + (first + m) * p.depth + k;
        const int64 count = least(run, p.padded - k);
        if (k + count > p.depth) {
          for (int64 i = 0; i < count; ++i) last[i] = k + i < p.depth ? x[i] : 0;
          x = last;
        }
        ranges[m * runs + number] = round_run<T>(x, count, levels + m * pitch + k);
      }
  }
};

// Few rows: vectors run along the weight's rows, which are read where they lie.

constexpr int FEW_ROWS = 32, ROWS_AT_ONCE = 8, BAND = 16;
constexpr int AHEAD = 4096;  // bytes of the weight are on their way from memory

template <int ROWS> NOINLINE
static void multiply_row(const Product& p, const Rounded<ShortFloats>& x, int64 m, int64 n,
                         const int8* weights) {
  const uint8* levels = x.levels + m * x.pitch;
  const Range<ShortFloats>* ranges = x.ranges + m * x.runs;
  const int8* coming = p.integers + (n * p.depth >> p.is_int4) + AHEAD;
  ShortFloats results[ROWS] = {};
  for (int64 k = 0; k < p.padded; ++ranges) {
    const int64 index = p.scale_index(n, k), end = least(k + x.run, p.padded);
    ShortInts sums[ROWS] = {}, plain = {};
    for (; k < end; k += sizeof plain) {
      const auto w = load<ShortInts>(weights + k);
      __builtin_prefetch(coming + k);
      plain = dot(plain, ShortInts{} + ONES, w);
      UNROLLED(row, ROWS)
        sums[row] = dot(sums[row], load<ShortInts>(levels + row * x.pitch + k), w);
    }
    const auto weight_sum = __builtin_convertvector(plain, ShortFloats);
    UNROLLED(row, ROWS) {
      const auto& range = ranges[row * x.runs];
      auto part = range.step * __builtin_convertvector(sums[row], ShortFloats);
      part += range.base * weight_sum;
      if (p.zero_points) part -= range.sum * float(p.zero_points[index]);
      results[row] += part * p.scales[index];
    }
  }
  UNROLLED(row, ROWS) p.out[(m + row) * p.columns + n] = total(results[row]);
}

static void multiply_few_rows(const Product& p, const Rounded<ShortFloats>& x, int64 start,
                              int64 stop) {
  Scratch<int8> spare(p.padded);
  const int64 tiles = parts_in(p.rows, ROWS_AT_ONCE);
  for (int64 band = start; band < stop; band += BAND)
    for (int64 tile = 0; tile < tiles; ++tile) {
      const int64 m = p.rows * tile / tiles;
      with_constant<ROWS_AT_ONCE>(p.rows * (tile + 1) / tiles - m, [&](auto rows) {
        for (int64 n = band; n < least(band + BAND, stop); ++n)
          multiply_row<rows.value>(p, x, m, n, p.row(n, spare));
      });
    }
}

// Many rows: vectors run across the weight's rows, of which a panel at a time is transposed.

constexpr int TILE_ROWS = LANES == 8 ? 4 : 8;  // AVX2 has half the registers of the others
constexpr int VECTORS = 2, WIDTH = VECTORS * LANES, BLOCK_ROWS = 384, BLOCK_COLUMNS = 256;

struct Panel {
  struct Group { Floats scale[VECTORS], zero_point[VECTORS], sum[VECTORS]; };
  Scratch<Ints> words;  // for each four of the depth, VECTORS of them
  Scratch<Group> groups;
  Scratch<int8> spare;

  Panel(const Product& p, int64 runs)
      : words(p.padded / 4 * VECTORS), groups(runs), spare(WIDTH * p.padded) {}

  // Past the weight's end, it repeats the last row.
  void fill(const Product& p, int64 first, int64 run) {
    const int8* rows[WIDTH];
    for (int n = 0; n < WIDTH; ++n)
      rows[n] = p.row(least(first + n, p.columns - 1), spare + n * p.padded);
    Group* group = groups;
    for (int64 k = 0; k < p.padded; k += run, ++group) {
      Ints* const part = words + k / 4 * VECTORS;
      const int64 count = least(run, p.padded - k) / 4;
      for (int n = 0; n < WIDTH; ++n) {
        __builtin_prefetch(rows[n] + k + WIDTH * p.padded);
        for (int64 word = 0; word < count; word += UNIT / 4) UNROLLED(i, UNIT / 4)
          ((int*)part)[(word + i) * WIDTH + n] = load<int>(rows[n] + k + 4 * (word + i));
        const int64 index = p.scale_index(least(first + n, p.columns - 1), k);
        ((float*)group->scale)[n] = p.scales[index];
        if (p.zero_points) ((float*)group->zero_point)[n] = p.zero_points[index];
      }
      UNROLLED(v, VECTORS) {
        Ints sum = {};
        for (int64 word = 0; word < count; ++word)
          sum = dot(sum, Ints{} + ONES, part[word * VECTORS + v]);
        group->sum[v] = __builtin_convertvector(sum, Floats);
      }
    }
  }
};

template <bool IS_AFFINE> NOINLINE
static void multiply_tile(const Rounded<float>& x, int64 m, const Panel& panel, int64 depth,
                          Floats (&results)[TILE_ROWS][VECTORS]) {
  const int64 pitch = x.pitch, runs = x.runs;
  const uint8 *levels = x.levels + m * pitch, *const last = levels + depth;
  const Range<float>* ranges = x.ranges + m * runs;
  const Ints* words = panel.words;
  for (const Panel::Group* group = panel.groups; levels < last; ++group, ++ranges) {
    Ints sums[TILE_ROWS][VECTORS] = {};
    const uint8* end = levels + least(x.run, last - levels);
    do UNROLLED(step, 2) {
      UNROLLED(row, TILE_ROWS) {
        const Ints four = Ints{} + load<int>(levels + row * pitch);
        UNROLLED(v, VECTORS) sums[row][v] = dot(sums[row][v], four, words[v]);
      }
      levels += 4, words += VECTORS;
    } while (levels < end);
    UNROLLED(row, TILE_ROWS) {
      const Range<float> range = ranges[row * runs];
      UNROLLED(v, VECTORS) {
        Floats part = range.step * __builtin_convertvector(sums[row][v], Floats);
        part += range.base * group->sum[v];
        if (IS_AFFINE) part -= range.sum * group->zero_point[v];
        results[row][v] += part * group->scale[v];
      }
    }
  }
}

// There are at least TILE_ROWS rows. The last tile may go over some again.
static void multiply_block(const Product& p, int64 first, int64 rows, int64 start, int64 stop) {
  const Rounded<float> x(p, first, rows, p.run(GROUP));
  Panel panel(p, x.runs);
  for (int64 n = start; n < stop; n += WIDTH) {
    panel.fill(p, n, x.run);
    for (int64 next = 0; next < rows; next += TILE_ROWS) {
      const int64 m = least(next, rows - TILE_ROWS);
      float* const out = p.out + (first + m) * p.columns + n;
      UNROLLED(row, TILE_ROWS) __builtin_prefetch(out + row * p.columns + WIDTH - 1, 1);
      Floats results[TILE_ROWS][VECTORS];
      UNROLLED(row, TILE_ROWS) UNROLLED(v, VECTORS) results[row][v] = Floats{};
      (p.zero_points ? multiply_tile<true> : multiply_tile<false>)(x, m, panel, p.padded, results);
      UNROLLED(row, TILE_ROWS)
        if (n + WIDTH > stop) __builtin_memcpy(out + row * p.columns, results[row], 4 * (stop - n));
        else UNROLLED(v, VECTORS) store(out + row * p.columns + v * LANES, results[row][v]);
    }
  }
}

static void multiply(Team& team, const Product& p) {
  const int64 worth = (p.rows + WORK_A_LOAD) * p.columns * p.depth / WORK_A_PART;
  if (p.rows <= FEW_ROWS) {
    const Rounded<ShortFloats> x(p, 0, p.rows, p.run(GROUP * SHORT));
    return share(team, p.columns, worth, [&](int64 start, int64 stop) {
      multiply_few_rows(p, x, start, stop);
    });
  }
  // A block rounds its rows for itself, so the columns are cut only if threads would lack work.
  const int64 bands = parts_in(p.rows, BLOCK_ROWS), panels = parts_in(p.columns, WIDTH);
  const int64 wanted = team.threads > 1 ? parts_in(4 * team.threads, bands) : 1;
  const int64 cuts = least(wanted, parts_in(p.columns, BLOCK_COLUMNS));
  share(team, bands * cuts, worth, [&](int64 start, int64 stop) {
    for (int64 block = start; block < stop; ++block) {
      const int64 band = block / cuts, cut = block % cuts, first = p.rows * band / bands;
      multiply_block(p, first, p.rows * (band + 1) / bands - first, panels * cut / cuts * WIDTH,
                     least(panels * (cut + 1) / cuts * WIDTH, p.columns));
    }
  });
}

extern "C" void multiply_symmetric(Team& team, const Sizes& sizes, const float* x,
                                   const int8* integers, const float* scales, float* out) {
  multiply(team, {sizes, x, integers, scales, nullptr, out});
}

extern "C" void multiply_affine(Team& team, const Sizes& sizes, const float* x,
                                const int8* integers, const float* scales,
                                const int8* zero_points, float* out) {
  multiply(team, {sizes, x, integers, scales, zero_points, out});
}
