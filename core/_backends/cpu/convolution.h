// A matrix product whose left factor is read through two tables of offsets:
//   out[starts[m] + n] = sum over k of a[rows[m] + columns[k]] * b[k * width + n]
// With positions as rows and taps as columns it is a convolution, and no patches are copied out.

#include <string.h>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef long long int64;
typedef float Vector __attribute__((vector_size(4 * LANES)));

// A tile's sums fill the registers, a panel of b the first cache, and a block of a the second.
constexpr int TILE_ROWS = 6, TILE_WIDTH = 2 * LANES, PANEL_DEPTH = 288, BLOCK_ROWS = 64 * TILE_ROWS;

static int64 least(int64 a, int64 b) { return a < b ? a : b; }

#ifndef __clang__
__attribute__((optimize("fp-contract=fast")))
#endif
static void multiply_tile(const float* const* rows, const int64* columns, const Vector (*panel)[2],
                          int depth, Vector (*result)[2]) {
#pragma clang fp contract(fast)
  Vector sums[TILE_ROWS][2] = {};
  for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 6
    for (int row = 0; row < TILE_ROWS; ++row) {
      const float x = rows[row][columns[k]];
      sums[row][0] += x * panel[k][0];
      sums[row][1] += x * panel[k][1];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < TILE_ROWS; ++row)
    result[row][0] = sums[row][0], result[row][1] = sums[row][1];
}

static void store(float* target, const Vector* sums, int count, bool adds) {
  const float* values = (const float*)sums;
  if (count == TILE_WIDTH)  // the same loop, with a length that the compiler knows
    for (int n = 0; n < TILE_WIDTH; ++n) target[n] = adds ? target[n] + values[n] : values[n];
  else
    for (int n = 0; n < count; ++n) target[n] = adds ? target[n] + values[n] : values[n];
}

extern "C" void multiply(float* out, const int64* starts, const float* a, const int64* rows,
                         const int64* columns, const float* b, int64 height, int64 depth,
                         int64 width) {
  Vector panel[PANEL_DEPTH][2] = {}, sums[TILE_ROWS][2];
  for (int64 block = 0; block < height; block += BLOCK_ROWS)
    for (int64 k = 0; k < depth; k += PANEL_DEPTH)
      for (int64 n = 0; n < width; n += TILE_WIDTH) {
        const int panel_depth = least(PANEL_DEPTH, depth - k), count = least(TILE_WIDTH, width - n);
        for (int step = 0; step < panel_depth; ++step) {
          const float* source = b + (k + step) * width + n;
          if (count == TILE_WIDTH) memcpy(panel[step], source, sizeof panel[step]);
          else memcpy(panel[step], source, count * sizeof(float));
        }
        for (int64 m = block; m < least(block + BLOCK_ROWS, height); m += TILE_ROWS) {
          const float* tile[TILE_ROWS];  // past the end, it repeats the last row
          for (int row = 0; row < TILE_ROWS; ++row) tile[row] = a + rows[least(m + row, height - 1)];
          multiply_tile(tile, columns + k, panel, panel_depth, sums);
          for (int row = 0; row < least(TILE_ROWS, height - m); ++row)
            store(out + starts[m + row] + n, sums[row], count, k > 0);
        }
      }
}
