// x @ weight.T for a few rows, as in a decoder. Reading the weight is then most of the work, so it
// is read once, where it lies. BLAS would first copy it.

struct FewRows { int64 rows, columns, depth, x_pitch, weight_pitch, out_pitch; };

constexpr int TILE_ROWS = 6, TILE_COLUMNS = 2, BAND = 8;  // a band of columns fits the first cache
constexpr int64 AHEAD = 2048;  // floats of the weight, at least, are on their way from memory
constexpr int64 WORK_A_PART = 1 << 18, WORK_A_LOAD = 4;  // in multiplications

template <int ROWS> NOINLINE
static void multiply_tile(const FewRows& p, const float* x, const float* weight, float* out,
                          int columns, int64 ahead) {
  const float* weights[TILE_COLUMNS];
  UNROLLED(n, TILE_COLUMNS) weights[n] = weight + least(n, columns - 1) * p.weight_pitch;
  Floats sums[ROWS][TILE_COLUMNS] = {};
  int64 k = 0;
  for (; k + LANES <= p.depth; k += LANES) {
    Floats w[TILE_COLUMNS];
    UNROLLED(n, TILE_COLUMNS) w[n] = load<Floats>(weights[n] + k);
    __builtin_prefetch(weight + ahead + TILE_COLUMNS * k);
    UNROLLED(m, ROWS) {
      const Floats row = load<Floats>(x + m * p.x_pitch + k);
      UNROLLED(n, TILE_COLUMNS) sums[m][n] += row * w[n];
    }
  }
  UNROLLED(m, ROWS) UNROLLED(n, TILE_COLUMNS)
    if (n < columns) out[m * p.out_pitch + n] = total(sums[m][n]);
  for (; k < p.depth; ++k)
    for (int m = 0; m < ROWS; ++m)
      for (int n = 0; n < columns; ++n)
        out[m * p.out_pitch + n] += x[m * p.x_pitch + k] * weight[n * p.weight_pitch + k];
}

extern "C" void multiply_few_rows(Team& team, const FewRows& p, const float* x,
                                  const float* weight, float* out) {
  const int64 tiles = parts_in(p.rows, TILE_ROWS);
  const int64 ahead = tiles > 1 ? most(AHEAD, BAND * p.weight_pitch) : AHEAD;
  const int64 worth = (p.rows + WORK_A_LOAD) * p.columns * p.depth / WORK_A_PART;
  share(team, parts_in(p.columns, BAND), worth, [&](int64 start, int64 stop) {
    for (int64 band = start * BAND; band < stop * BAND; band += BAND)
      for (int64 tile = 0; tile < tiles; ++tile) {
        const int64 m = p.rows * tile / tiles, end = least(band + BAND, p.columns);
        with_constant<TILE_ROWS>(p.rows * (tile + 1) / tiles - m, [&](auto rows) {
          for (int64 n = band; n < end; n += TILE_COLUMNS)
            multiply_tile<rows.value>(p, x + m * p.x_pitch, weight + n * p.weight_pitch,
                                      out + m * p.out_pitch + n, least(TILE_COLUMNS, end - n),
                                      ahead);
        });
      }
  });
}
