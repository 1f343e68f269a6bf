// Attention that stores no scores (Dao et al., 2022): it takes the keys a block at a time, and
// rescales what it has mixed so far whenever a query's largest score grows. Each query has a lane,
// so the softmax never works across a vector, and keys and values need no transposing.

// The positions of one head.
struct Rows {
  float* first;
  int64 pitch;

  float* operator[](int64 position) const { return first + position * pitch; }
  Rows from(int64 position) const { return {(*this)[position], pitch}; }

  // Rows that lie far apart would meet in a few sets of the cache.
  Rows packed(int64 count, int64 width, float* spare) const {
    if (pitch == width) return *this;
    for (int64 n = 0; n < count; ++n) __builtin_memcpy(spare + n * width, (*this)[n], 4 * width);
    return {spare, width};
  }
};

struct Strides {
  int64 by_sample, by_head, by_position;

  Rows of(float* whole, int64 sample, int64 head) const {
    return {whole + sample * by_sample + head * by_head, by_position};
  }
};

struct Attention {
  double scale;
  int64 is_causal, batch, heads, key_heads, queries, keys, width, value_width;
  Strides strides[];  // of each operand and result

  int64 keys_seen_before(int64 query) const { return is_causal ? least(keys, query) : keys; }

  int64 worth() const {
    constexpr int64 WORK_A_PART = 1 << 19;  // in multiplications
    return batch * heads * (queries + LANES) * keys * (width + value_width) / WORK_A_PART;
  }
};

constexpr int KEYS = 64;                // in a block
constexpr int VECTORS = 3, TILES = 16;  // in a tile of queries, and the tiles that share a block

// e^x for x <= 0. It is 0 where products with it could be subnormal, and so slow.
static INLINE Floats decay(Floats x) {
  constexpr float ROUNDER = 0x1.8p23f + 127;  // adding it leaves the exponent in the lowest bits
  constexpr float LOG2_E = 1.44269504f;
  const Floats shifted = x * LOG2_E + ROUNDER, r = x * LOG2_E - (shifted - ROUNDER);
  Floats near_one = r * 1.32647272e-3f + 9.67151265e-3f;  // 2^r, within 2e-7
  near_one = ((near_one * r + 5.55073374e-2f) * r + 0.240222421f) * r + 0.693146978f;
  return x < -70 ? Floats{} : (near_one * r + 1) * Floats(Ints(shifted) << 23);
}

// The left factor of a product, whose elements are read one at a time.
struct Factor {
  const float* first;
  int64 by_row, by_step, rows, depth;
};
static Factor upright(Rows x, int64 count, int64 width) {
  return {x.first, x.pitch, 1, count, width};
}
static Factor transposed(Rows x, int64 count, int64 width) {
  return {x.first, 1, x.pitch, width, count};
}

template <int N, int ROWS> static INLINE
void multiply_tile(const Factor& a, int64 m, const Floats* b, const Floats* kept, Floats* out,
                   const float*& coming) {
  Floats sums[ROWS][N];
  UNROLLED(row, ROWS) UNROLLED(v, N) sums[row][v] = kept ? out[row * N + v] * kept[v] : Floats{};
  const int64 by_row = a.by_row, by_step = a.by_step;
  const float* column = a.first + m * by_row;
  _Pragma("GCC unroll 2") for (const Floats* end = b + a.depth * N; b < end; b += N) {
    if (N == 1) __builtin_prefetch(coming += ROWS);
    UNROLLED(row, ROWS) UNROLLED(v, N) sums[row][v] += column[row * by_row] * b[v];
    column += by_step;
  }
  UNROLLED(row, ROWS) UNROLLED(v, N) out[row * N + v] = sums[row][v];
}

// out = a @ b + out * kept, where a row of each but `a` is N vectors. `kept` may be null, for 0.
// With one vector, memory sets the pace, so it fetches from `coming` as much as it reads of `a`.
template <int N> NOINLINE
static void multiply(const Factor& a, const Floats* b, const Floats* kept, Floats* out,
                     const float* coming = nullptr) {
  constexpr int ROWS = N == 1 || LANES != 8 ? 8 : 4;  // AVX2 has half the registers of the others
  int64 m = 0;
  for (; m + ROWS <= a.rows; m += ROWS) multiply_tile<N, ROWS>(a, m, b, kept, out + m * N, coming);
  for (; m < a.rows; ++m) multiply_tile<N, 1>(a, m, b, kept, out + m * N, coming);
}

// Up to N vectors of queries. For them, a matrix has a row of N vectors for each feature or key.
template <int N> struct Lanes {
  static constexpr int SIZE = N * LANES;
  int64 first, count;

  void read(Rows source, int64 width, Floats* target, float scale = 1) const {
    if (count < SIZE) __builtin_memset(target, 0, width * N * sizeof(Floats));
    for (int64 n = 0; n < count; ++n)
      for (int64 i = 0; i < width; ++i)
        ((float*)target)[i * SIZE + n] = source[first + n][i] * scale;
  }

  void write(const Floats* source, int64 width, Rows target) const {
    for (int64 n = 0; n < count; ++n)
      for (int64 i = 0; i < width; ++i) target[first + n][i] = ((const float*)source)[i * SIZE + n];
  }

  // How many keys of the block at `start` any of them sees.
  int64 keys_in(const Attention& p, int64 start) const {
    return least(KEYS, p.keys_seen_before(first + count) - start);
  }

  void hide_later_keys(Floats* scores, int64 start, int64 keys) const {
    for (int64 k = most(first - start, 0); k < keys; ++k)
      for (int64 n = 0; n < start + k - first; ++n)
        ((float*)scores)[k * SIZE + n] = -__builtin_inff();
  }
};

// Queries, and what they have gathered from the keys so far.
template <int N> struct Tile : Lanes<N> {
  Floats *queries, *mixed;
  Floats largest[N], sum[N];

  void begin(const Attention& p, Rows query) {
    this->read(query, p.width, queries, p.scale);
    __builtin_memset(mixed, 0, p.value_width * N * sizeof(Floats));
    UNROLLED(v, N) largest[v] = Floats{} - __FLT_MAX__, sum[v] = Floats{};
  }

  void take(const Attention& p, Rows key, Rows value, int64 start) {
    const int64 keys = this->keys_in(p, start);
    if (keys <= 0) return;
    Floats scores[KEYS * N], kept[N], top[N], added[N] = {};
    multiply<N>(upright(key, keys, p.width), queries, nullptr, scores, value.first);
    if (p.is_causal) this->hide_later_keys(scores, start, keys);
    UNROLLED(v, N) top[v] = largest[v];
    for (int64 k = 0; k < keys; ++k) UNROLLED(v, N) top[v] = larger(scores[k * N + v], top[v]);
    for (int64 k = 0; k < keys; ++k)
      UNROLLED(v, N) added[v] += scores[k * N + v] = decay(scores[k * N + v] - top[v]);
    UNROLLED(v, N) {
      kept[v] = decay(largest[v] - top[v]);
      largest[v] = top[v], sum[v] = sum[v] * kept[v] + added[v];
    }
    multiply<N>(transposed(value, keys, p.value_width), scores, kept, mixed, key[keys]);
  }

  void finish(const Attention& p, Rows out, Rows logsumexp) {
    for (int64 i = 0; i < p.value_width; ++i) UNROLLED(v, N) mixed[i * N + v] /= sum[v];
    this->write(mixed, p.value_width, out);
    for (int64 n = 0; n < this->count; ++n)
      ((float*)largest)[n] += __builtin_logf(((float*)sum)[n]);
    this->write(largest, 1, logsumexp);
  }
};

// The queries from `first` on, up to TILES tiles of them.
template <int N>
static void attend_in_head(const Attention& p, int64 first, Rows query, Rows key, Rows value,
                           Rows mixed, Rows logsumexp) {
  constexpr int SIZE = Tile<N>::SIZE;
  const int64 count = least(TILES, parts_in(p.queries - first, SIZE));
  const int64 widths = p.width + p.value_width, seen = p.keys_seen_before(first + count * SIZE);
  Scratch<Floats> memory(count * widths * N);
  Scratch<float> spare(KEYS * widths);
  Tile<N> tiles[TILES];
  for (int64 t = 0; t < count; ++t, first += SIZE) {
    Floats* own = memory + t * widths * N;
    tiles[t] = {{first, least(SIZE, p.queries - first)}, own, own + p.width * N};
    tiles[t].begin(p, query);
  }
  for (int64 start = 0; start < seen; start += KEYS) {
    const int64 size = least(KEYS, seen - start);
    const Rows keys = key.from(start).packed(size, p.width, spare);
    const Rows values = value.from(start).packed(size, p.value_width, spare + KEYS * p.width);
    for (int64 t = 0; t < count; ++t) tiles[t].take(p, keys, values, start);
  }
  for (int64 t = 0; t < count; ++t) tiles[t].finish(p, mixed, logsumexp);
}

extern "C" void attend(Team& team, const Attention& p, float* query, float* key, float* value,
                       float* mixed, float* logsumexp) {
  const bool are_few = p.queries <= 2 * LANES;
  const int64 size = TILES * LANES * (are_few ? 1 : VECTORS), blocks = parts_in(p.queries, size);
  share(team, p.batch * p.heads * blocks, p.worth(), [&](int64 start, int64 stop) {
    for (int64 task = start; task < stop; ++task) {
      const int64 sample = task / blocks / p.heads, head = task / blocks % p.heads;
      const int64 key_head = head / (p.heads / p.key_heads);
      const Strides* s = p.strides;
      (are_few ? attend_in_head<1> : attend_in_head<VECTORS>)(
          p, task % blocks * size, s[0].of(query, sample, head), s[1].of(key, sample, key_head),
          s[2].of(value, sample, key_head), s[3].of(mixed, sample, head),
          s[4].of(logsumexp, sample, head));
    }
  });
}
