// Stands in for tensor_cores.h, with the layouts that the PTX manual gives for each instruction.

static int min(int a, int b) { return a < b ? a : b; }
static float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
static float fast_exp(float x) { return __builtin_expf(x); }

template <class Half> static unsigned packed(Half, float low, float high) {
  Half pair[2];
  put(pair[0], as<Half>(low)), put(pair[1], as<Half>(high));
  return pair[0].bits | pair[1].bits << 16;
}

template <class Half>
static void multiply_add(Half, float* sum, const unsigned* a, const unsigned* b) {
  struct Held { Half a[4][2], b[2][2]; } own;
  __builtin_memcpy(own.a, a, 16), __builtin_memcpy(own.b, b, 8);
  share_in_warp(own, [&](const Held* lanes) {
    for (int element = 0; element < 4; ++element) {
      const int row = threadIdx.x % 32 / 4 + element / 2 * 8;
      const int column = threadIdx.x % 4 * 2 + element % 2;
      for (int k = 0; k < 16; ++k) {
        sum[element] += widen(lanes[row % 8 * 4 + k % 8 / 2].a[row / 8 + k / 8 * 2][k % 2]) *
                        widen(lanes[column * 4 + k % 8 / 2].b[k / 8][k % 2]);
      }
    }
  });
}

template <bool TRANSPOSES> static void load_matrices(unsigned* to, const void* row) {
  typedef const unsigned short* Row;
  share_in_warp(Row(row), [&](const Row* rows) {
    const int own = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    for (int n = 0; n < 4; ++n, rows += 8) {
      to[n] = TRANSPOSES ? rows[pair][own] | rows[pair + 1][own] << 16
                         : rows[own][pair] | rows[own][pair + 1] << 16;
    }
  });
}

// A copy lands as late as it may, and until then its target holds NaN.
static struct { struct { void* to; const void* from; } copies[64]; int count; } started[1024];

static void start_copy(void* to, const void* from, bool exists) {
  static const char zeros[16] = {};
  auto& own = started[threadIdx.x];
  __builtin_memset(to, 0xff, 16);
  own.copies[own.count++] = {to, exists ? from : zeros};
}

static void finish_copies() {
  for (auto& own = started[threadIdx.x]; own.count;) {
    const auto copy = own.copies[--own.count];
    __builtin_memcpy(copy.to, copy.from, 16);
  }
}
