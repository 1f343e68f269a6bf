// Attention of one query to one chunk of the keys, in each block.
//
// A team of threads shares each key, with eight columns for each thread. It keeps a softmax of its
// own, so keys and values are loaded together and nothing is waited for until the teams merge.

constexpr int TEAMS = THREADS / TEAM, AT_ONCE = 4;  // keys that a team loads before it uses any
constexpr float LOWEST = -3.4028235e38f;
typedef Loaded<Element, 8> Columns;

template <class T> struct Heads {
  const T* data;
  int64 by_batch, by_head, by_row, by_column;
  INLINE const T* at(int batch, int head, int row) const {
    return data + batch * by_batch + head * by_head + row * by_row;
  }
};

struct Problem {
  int64 chunks, heads, heads_a_group, queries, keys, keys_a_chunk;
  double scale;
  Heads<Element> query, key, value;
  Heads<float> bias;
  Mix* mixes;
  float *peaks, *totals;
};

template <int STRIDE, int COUNT> INLINE float sum_across(float x) {
  return across<THREADS, STRIDE, COUNT>(x, threadIdx.x, [](float a, float b) { return a + b; });
}

template <int LENGTH> INLINE Columns columns(const Element* row, int column, bool is_there) {
  return is_there && column < LENGTH ? *(const Columns*)(row + column) : Columns();
}

INLINE void attend(const Problem& problem) {
  const int chunks = problem.chunks, chunk = blockIdx.x % chunks, row = blockIdx.x / chunks;
  const int queries = problem.queries, heads = problem.heads, head = row % heads;
  const int batch = row / heads / queries, position = row / heads % queries;
  const int group = head / int(problem.heads_a_group), start = chunk * int(problem.keys_a_chunk);
  const int stop = minimum<int64>(start + problem.keys_a_chunk, problem.keys);
  const int team = threadIdx.x / TEAM, column = threadIdx.x % TEAM * 8;

  let_next_kernel_start();
  EACH(n, 4 * AT_ONCE) if (const int key = start + team + n * TEAMS; key < stop) {
    if (column < WIDTH) prefetch(problem.key.at(batch, group, key) + column);
    if (column < VALUE_WIDTH) prefetch(problem.value.at(batch, group, key) + column);
  }
  wait_for_earlier_kernels();

  const Columns query = columns<WIDTH>(problem.query.at(batch, head, position), column, true);
  const float* biases = problem.bias.at(batch, head, position);
  float peak = LOWEST, total = 0, mixed[8] = {};
  for (int first = start; first < stop; first += AT_ONCE * TEAMS) {
    Columns keys[AT_ONCE], values[AT_ONCE];
    float scores[AT_ONCE];
    EACH(n, AT_ONCE) {
      const int key = first + team + n * TEAMS;
      const bool is_there = key < stop;
      keys[n] = columns<WIDTH>(problem.key.at(batch, group, key), column, is_there);
      values[n] = columns<VALUE_WIDTH>(problem.value.at(batch, group, key), column, is_there);
      scores[n] = !is_there ? -infinity() : HAS_BIAS ? biases[key * problem.bias.by_column] : 0;
    }
    const float old_peak = peak;
    EACH(n, AT_ONCE) {
      float product = 0;
      LANES(8) product = fmaf(query[lane], keys[n][lane], product);
      scores[n] += sum_across<1, TEAM>(product) * float(problem.scale);
      peak = maximum(peak, scores[n]);
    }
    const float shrink = decay(old_peak - peak);
    total *= shrink;
    LANES(8) mixed[lane] *= shrink;
    EACH(n, AT_ONCE) {
      const float weight = decay(scores[n] - peak);
      total += weight;
      LANES(8) mixed[lane] = fmaf(weight, values[n][lane], mixed[lane]);
    }
  }

  // The teams of a warp merge by shuffles, and then the warps through shared memory.
  constexpr int WARPS = THREADS / 32, IN_A_WARP = 32 / TEAM;
  __shared__ float peaks[WARPS], totals[WARPS], mixes[WARPS][TEAM * 8];
  const int warp = threadIdx.x / 32;
  const auto higher = [](float a, float b) { return maximum(a, b); };
  const float warp_peak = across<THREADS, TEAM, IN_A_WARP>(peak, threadIdx.x, higher);
  const float shrink = decay(peak - warp_peak);
  peaks[warp] = warp_peak;
  totals[warp] = sum_across<TEAM, IN_A_WARP>(total * shrink);
  LANES(8) mixes[warp][column + lane] = sum_across<TEAM, IN_A_WARP>(mixed[lane] * shrink);
  __syncthreads();
  if (threadIdx.x >= VALUE_WIDTH) return;
  float own = total = 0;
  EACH(n, WARPS) peak = maximum(peak, peaks[n]);
  EACH(n, WARPS) {
    const float weight = decay(peaks[n] - peak);
    total += weight * totals[n], own += weight * mixes[n][threadIdx.x];
  }
  Mix& slot = problem.mixes[(int64(row) * VALUE_WIDTH + threadIdx.x) * chunks + chunk];
  put(slot, as<Mix>(total == 0 ? 0 : own / total));
  if (threadIdx.x == 0) {
    problem.peaks[blockIdx.x] = total == 0 ? -infinity() : peak;
    problem.totals[blockIdx.x] = total;
  }
}
