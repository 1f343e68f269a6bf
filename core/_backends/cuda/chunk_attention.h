// Attention of one query to one chunk of the keys, in each block.
//
// A team of threads shares each key, with eight columns for each thread. It keeps a softmax of its
// own, so keys and values are loaded together and nothing is waited for until the teams merge.
// Then one of a query's blocks merges the parts of them all, which saves a launch.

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

// A softmax over some of the keys, not yet divided: `total` and `mix` count from the `peak` score.
struct Part {
  float peak, total, mix[VALUE_WIDTH];
};

struct Problem {
  int64 chunks, heads, heads_a_group, queries, keys, keys_a_chunk;
  double scale;
  Heads<Element> query, key, value;
  Heads<float> bias;
  Element* mixes;
  Part* parts;  // one for each block, if they meet in global memory
};

template <int STRIDE, int COUNT> INLINE float sum_across(float x) {
  return across<THREADS, STRIDE, COUNT>(x, threadIdx.x, [](float a, float b) { return a + b; });
}

template <int LENGTH> INLINE Columns columns(const Element* row, int column, bool is_there) {
  return is_there && column < LENGTH ? *(const Columns*)(row + column) : Columns();
}

// One column of several parts as one. Their order is fixed, so the rounding is too.
struct Merged {
  float peak, total, mix;
};

template <int MOST> INLINE Merged merged(const Part* parts, int count, int column) {
  Merged each[MOST], all = {LOWEST, 0, 0};
  EACH(n, MOST) {
    each[n] = n < count ? Merged{parts[n].peak, parts[n].total, parts[n].mix[column]} : all;
  }
  EACH(n, MOST) all.peak = maximum(all.peak, each[n].peak);
  EACH(n, MOST) {
    const float weight = decay(each[n].peak - all.peak);
    all.total += weight * each[n].total, all.mix += weight * each[n].mix;
  }
  return all;
}

// Where a query's blocks put their parts. Each then asks whether it is the one to merge them.
#if CLUSTER
// They are a cluster, and use the shared memory of its first block.
INLINE Part* meeting_place(const Problem&, int) {
  __shared__ Part parts[CLUSTER];
  __cluster_barrier_arrive_relaxed(), __cluster_barrier_wait();  // so that all have started
  return (Part*)__cluster_map_shared_rank(parts, 0);
}

INLINE bool is_the_merger(int, int) {
  __cluster_barrier_arrive(), __cluster_barrier_wait();
  return __clusterRelativeBlockRank() == 0;
}
#else
// They use global memory, and the last to finish merges.
INLINE Part* meeting_place(const Problem& problem, int row) {
  return problem.parts + row * problem.chunks;
}

__device__ unsigned finished_chunks[MOST_CHUNKED_ROWS];  // each goes back to 0 at the last

INLINE bool is_the_merger(int row, int chunks) {
  __shared__ bool is_last;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(finished_chunks + row, chunks - 1) == chunks - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}
#endif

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
  Part* parts = meeting_place(problem, row);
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
  __shared__ Part by_warp[WARPS];
  Part& warp = by_warp[threadIdx.x / 32];
  const auto higher = [](float a, float b) { return maximum(a, b); };
  const float warp_peak = across<THREADS, TEAM, IN_A_WARP>(peak, threadIdx.x, higher);
  const float shrink = decay(peak - warp_peak);
  warp.peak = warp_peak, warp.total = sum_across<TEAM, IN_A_WARP>(total * shrink);
  LANES(8) mixed[lane] = sum_across<TEAM, IN_A_WARP>(mixed[lane] * shrink);
  LANES(8) if (column < VALUE_WIDTH) warp.mix[column + lane] = mixed[lane];
  __syncthreads();

  const int own = threadIdx.x;  // from here on, a thread has one column
  Merged all;
  if (own < VALUE_WIDTH) all = merged<WARPS>(by_warp, WARPS, own);
  if (chunks > 1) {
    Part& part = parts[chunk];
    if (own < VALUE_WIDTH) part.peak = all.peak, part.total = all.total, part.mix[own] = all.mix;
    if (!is_the_merger(row, chunks)) return;
    if (own < VALUE_WIDTH) all = merged<MOST_CHUNKS>(parts, chunks, own);
  }
  if (own >= VALUE_WIDTH) return;
  const float mix = all.total == 0 ? 0 : all.mix / all.total;
  put(problem.mixes[int64(row) * VALUE_WIDTH + own], as<Element>(mix));
}
