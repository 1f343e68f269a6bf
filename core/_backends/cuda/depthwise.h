// Depthwise convolution, with the channels last in images and in the filter alike.
//
// A thread takes WIDTH channels of TILE results in a row. They lie one dilation apart, so that
// their windows overlap and each element that it loads serves many taps. Sums are in float32.

template <int TAPS, int STRIDE, int PADDING, int DILATION> struct Axis {
  static constexpr int taps = TAPS, stride = STRIDE, padding = PADDING, dilation = DILATION;

  // Where a tap of the window at `position` lies in the image.
  INLINE static int under(int position, int tap) {
    return position * stride - padding + tap * dilation;
  }

  // The window whose tap lies on `position` of the image, or a negative number if there is none.
  INLINE static int over(int position, int tap) {
    const int start = position + padding - tap * dilation;
    return start % stride ? -1 : start / stride;
  }
};
typedef Axis<Z_TAPS, Z_STRIDE, Z_PADDING, Z_DILATION> Z;
typedef Axis<Y_TAPS, Y_STRIDE, Y_PADDING, Y_DILATION> Y;
typedef Axis<X_TAPS, X_STRIDE, X_PADDING, X_DILATION> X;

constexpr int FILTER_ROWS = Z::taps * Y::taps, VECTORS = CHANNELS / WIDTH;
typedef Loaded<Element, WIDTH> Channels;

struct Images {
  Element* first;
  int64 depth, height, length;

  // Null in the padding.
  INLINE Element* row(int sample, int z, int y, int channel) const {
    if (!below(z, int(depth)) || !below(y, int(height))) return nullptr;
    return first + ((sample * depth + z) * height + y) * length * CHANNELS + channel;
  }

  // COUNT elements of a row, one dilation apart, with zeros in the padding.
  template <int COUNT> INLINE void load(float (&to)[COUNT][WIDTH], const Element* row, int x) const {
    row += int64(x) * CHANNELS;
    EACH(n, COUNT) {
      const int along = n * X::dilation;
      Channels loaded = {};
      if (below(x + along, int(length))) loaded = *(const Channels*)(row + int64(along) * CHANNELS);
      LANES(WIDTH) to[n][lane] = loaded[lane];
    }
  }
};

struct Problem {
  Images image, result;
  Element* filter;
  float* partials;  // of the filter's gradient
  int64 tiles_a_row, tiles, parts;
};

// Takes the lowest digit off a number.
INLINE int digit(unsigned& number, unsigned base) {
  const unsigned rest = number % base;
  number /= base;
  return rest;
}

// Tiles are numbered down the columns, since those that lie above each other read the same rows.
struct Tile {
  int sample, z, y, x;

  INLINE Tile(unsigned number, const Images& images, unsigned tiles_a_row) {
    y = digit(number, images.height);
    unsigned along = digit(number, tiles_a_row);
    x = digit(along, X::dilation);
    x += along * X::dilation * TILE;
    z = HAS_DEPTH ? digit(number, images.depth) : 0;
    sample = number;
  }
};

INLINE Vector<Element, WIDTH> rounded(const float (&sums)[WIDTH]) {
  Vector<Element, WIDTH> channels;
  LANES(WIDTH) put(channels.lane[lane], as<Element>(sums[lane]));
  return channels;
}

// The result from the image or, transposed, the image from the result.
template <bool IS_TRANSPOSED> INLINE void convolve(const Problem& problem) {
  const Images& source = IS_TRANSPOSED ? problem.result : problem.image;
  const Images& target = IS_TRANSPOSED ? problem.image : problem.result;
  const uint64 thread = uint64(blockIdx.x) * THREADS + threadIdx.x;
  unsigned number = thread / SLAB;
  const int y = digit(number, target.height), slab = digit(number, VECTORS / SLAB);
  number = number * unsigned(target.height) + y;
  if (number >= problem.tiles) return;
  const int channel = (slab * SLAB + int(thread % SLAB)) * WIDTH;
  Tile tile(number, target, problem.tiles_a_row);

  // A transposed tile starts where a window does, so the taps that meet it are always the same.
  constexpr int BEHIND = (X::taps - 1) / X::stride;
  constexpr int SPAN = IS_TRANSPOSED ? BEHIND + TILE / X::stride : (TILE - 1) * X::stride + X::taps;
  if (IS_TRANSPOSED) tile.x -= X::padding % X::stride;
  const int start = IS_TRANSPOSED ? X::over(tile.x, 0) - BEHIND * X::dilation : X::under(tile.x, 0);

  float sums[TILE][WIDTH] = {};
  _Pragma("unroll 1") for (int filter_row = 0; filter_row < FILTER_ROWS; ++filter_row) {
    const int z_tap = filter_row / Y::taps, y_tap = filter_row % Y::taps;
    const int z = IS_TRANSPOSED ? Z::over(tile.z, z_tap) : Z::under(tile.z, z_tap);
    const int y = IS_TRANSPOSED ? Y::over(tile.y, y_tap) : Y::under(tile.y, y_tap);
    const Element* row = source.row(tile.sample, z, y, channel);
    if (!row) continue;
    float values[SPAN][WIDTH];
    source.load(values, row, start);
    const Element* weights = problem.filter + filter_row * X::taps * CHANNELS + channel;
    EACH(tap, X::taps) {
      const Channels weight = *(const Channels*)(weights + tap * CHANNELS);
      EACH(n, TILE) if (!IS_TRANSPOSED || (n - tap) % X::stride == 0) {
        const int at = IS_TRANSPOSED ? BEHIND + (n - tap) / X::stride : n * X::stride + tap;
        LANES(WIDTH) sums[n][lane] = fmaf(values[at][lane], weight[lane], sums[n][lane]);
      }
    }
  }

  Element* row = target.row(tile.sample, tile.z, tile.y, channel) + int64(tile.x) * CHANNELS;
  EACH(n, TILE) if (below(tile.x + n * X::dilation, int(target.length))) {
    *(Vector<Element, WIDTH>*)(row + int64(n * X::dilation) * CHANNELS) = rounded(sums[n]);
  }
}

INLINE void result(const Problem& problem) { convolve<false>(problem); }
INLINE void image(const Problem& problem) { convolve<true>(problem); }

// A thread sums one row of the filter's gradient over its part of the tiles.
INLINE void partials(const Problem& problem) {
  unsigned number = blockIdx.x * THREADS + threadIdx.x;
  const int vector = digit(number, SLAB), filter_row = digit(number, FILTER_ROWS);
  const int part = digit(number, problem.parts), channel = (number * SLAB + vector) * WIDTH;
  if (channel >= CHANNELS) return;

  float sums[X::taps][WIDTH] = {};
  for (unsigned next = part; next < unsigned(problem.tiles); next += problem.parts) {
    const Tile tile(next, problem.result, problem.tiles_a_row);
    const int z = Z::under(tile.z, filter_row / Y::taps), y = Y::under(tile.y, filter_row % Y::taps);
    const Element* row = problem.image.row(tile.sample, z, y, channel);
    if (!row) continue;
    float values[(TILE - 1) * X::stride + X::taps][WIDTH], grads[TILE][WIDTH];
    problem.image.load(values, row, X::under(tile.x, 0));
    problem.result.load(grads, problem.result.row(tile.sample, tile.z, tile.y, channel), tile.x);
    EACH(n, TILE) if (tile.x + n * X::dilation < problem.result.length) {
      EACH(tap, X::taps) LANES(WIDTH) {
        sums[tap][lane] = fmaf(values[n * X::stride + tap][lane], grads[n][lane], sums[tap][lane]);
      }
    }
  }

  float* own = problem.partials + (int64(part) * FILTER_ROWS + filter_row) * X::taps * CHANNELS;
  EACH(tap, X::taps) {
    Vector<float, WIDTH> total;
    LANES(WIDTH) total.lane[lane] = sums[tap][lane];
    *(Vector<float, WIDTH>*)(own + tap * CHANNELS + channel) = total;
  }
}

// The filter's gradient from its parts, in a fixed order.
INLINE void filter(const Problem& problem) {
  constexpr int COUNT = FILTER_ROWS * X::taps * CHANNELS, SHARERS = THREADS / SIDE_BY_SIDE;
  const int element = blockIdx.x * SIDE_BY_SIDE + threadIdx.x % SIDE_BY_SIDE;
  float sum = 0;
  _Pragma("unroll 8") for (int part = threadIdx.x / SIDE_BY_SIDE; part < problem.parts; part += SHARERS) {
    if (element < COUNT) sum += problem.partials[int64(part) * COUNT + element];
  }
  sum = across<THREADS, SIDE_BY_SIDE, SHARERS>(sum, threadIdx.x, [](float a, float b) { return a + b; });
  if (threadIdx.x < SIDE_BY_SIDE && element < COUNT) put(problem.filter[element], as<Element>(sum));
}
