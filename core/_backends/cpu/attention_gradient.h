// Attention's gradients, after attention.h. The weights are computed again from the logsumexp.

constexpr int PANEL_VECTORS = 2, PANEL = PANEL_VECTORS * LANES;

// A matrix whose vectors run along its rows, kept as panels of columns. It starts as zeros.
struct Panels {
  const int64 rows, width, count = parts_in(width, PANEL);
  Scratch<Floats> vectors{count * rows * PANEL_VECTORS};

  Panels(int64 rows, int64 width) : rows(rows), width(width) {
    __builtin_memset(vectors, 0, count * rows * PANEL * 4);
  }

  Floats* at(int64 panel, int64 row) const {
    return vectors + (panel * rows + row) * PANEL_VECTORS;
  }

  void read(Rows source, int64 height) {
    for (int64 n = 0; n < height; ++n)
      for (int64 i = 0; i < width; i += PANEL)
        __builtin_memcpy(at(i / PANEL, n), source[n] + i, 4 * least(PANEL, width - i));
  }

  void write(Rows target) const {
    for (int64 n = 0; n < rows; ++n)
      for (int64 i = 0; i < width; i += PANEL)
        __builtin_memcpy(target[n] + i, at(i / PANEL, n), 4 * least(PANEL, width - i));
  }

  // Adds a @ b to the rows from `start` on.
  void add(int64 start, const Factor& a, const Panels& b) {
    Floats whole[PANEL_VECTORS];
    UNROLLED(v, PANEL_VECTORS) whole[v] = Floats{} + 1;
    for (int64 panel = 0; panel < count; ++panel)
      multiply<PANEL_VECTORS>(a, b.at(panel, 0), whole, at(panel, start));
  }
};

// One head of keys and values, whose gradients add up over all the queries that it serves.
struct KeyHead {
  static constexpr int N = VECTORS, SIZE = Lanes<N>::SIZE;
  const Attention& p;
  Scratch<float> spare{p.keys * (p.width + p.value_width)};
  const Rows key, value;
  Panels by_key{p.keys, p.width}, by_value{p.keys, p.value_width};
  Panels query_rows{SIZE, p.width}, grad_rows{SIZE, p.value_width};
  Scratch<Floats> queries{p.width * N}, grads{p.value_width * N}, by_queries{p.width * N};

  KeyHead(const Attention& p, Rows key, Rows value)
      : p(p), key(key.packed(p.keys, p.width, spare)),
        value(value.packed(p.keys, p.value_width, spare + p.keys * p.width)) {}

  void serve(Lanes<N> tile, Rows query, Rows grad, Rows mixed, Rows logsumexp, Rows by_query) {
    const float scale = p.scale;
    Floats logs[N], means[N] = {}, whole[N];  // a mean is that of the weights' gradients
    UNROLLED(v, N) whole[v] = Floats{} + 1;
    for (int64 n = 0; n < tile.count; ++n)
      ((float*)means)[n] = inner(grad[tile.first + n], mixed[tile.first + n], p.value_width);
    tile.read(logsumexp, 1, logs);
    tile.read(query, p.width, queries, scale);
    tile.read(grad, p.value_width, grads);
    query_rows.read(query.from(tile.first), tile.count);
    grad_rows.read(grad.from(tile.first), tile.count);
    __builtin_memset(by_queries, 0, p.width * N * sizeof(Floats));

    for (int64 start = 0, keys; (keys = tile.keys_in(p, start)) > 0; start += KEYS) {
      Floats weights[KEYS * N], by_scores[KEYS * N];
      multiply<N>(upright(key.from(start), keys, p.width), queries, nullptr, weights);
      multiply<N>(upright(value.from(start), keys, p.value_width), grads, nullptr, by_scores);
      if (p.is_causal) tile.hide_later_keys(weights, start, keys);
      for (int64 k = 0; k < keys; ++k) UNROLLED(v, N) {
        const Floats weight = weights[k * N + v] = decay(weights[k * N + v] - logs[v]);
        by_scores[k * N + v] = weight * (by_scores[k * N + v] - means[v]) * scale;
      }
      multiply<N>(transposed(key.from(start), keys, p.width), by_scores, whole, by_queries);
      by_key.add(start, upright({(float*)by_scores, SIZE}, keys, tile.count), query_rows);
      by_value.add(start, upright({(float*)weights, SIZE}, keys, tile.count), grad_rows);
    }
    tile.write(by_queries, p.width, by_query);
  }

  static float inner(const float* a, const float* b, int64 count) {
    Floats sums = {};
    int64 i = 0;
    for (; i + LANES <= count; i += LANES) sums += load<Floats>(a + i) * load<Floats>(b + i);
    float sum = total(sums);
    for (; i < count; ++i) sum += a[i] * b[i];
    return sum;
  }
};

extern "C" void attend_backward(Team& team, const Attention& p, float* query, float* key,
                                float* value, float* grad, float* mixed, float* logsumexp,
                                float* by_query, float* by_key, float* by_value) {
  const int64 sharing = p.heads / p.key_heads;
  const Strides* s = p.strides;
  share(team, p.batch * p.key_heads, p.worth(), [&](int64 start, int64 stop) {
    for (int64 task = start; task < stop; ++task) {
      const int64 sample = task / p.key_heads, own = task % p.key_heads;
      KeyHead keys(p, s[1].of(key, sample, own), s[2].of(value, sample, own));
      for (int64 head = own * sharing; head < (own + 1) * sharing; ++head)
        for (int64 first = 0; first < p.queries; first += keys.SIZE)
          keys.serve({first, least(keys.SIZE, p.queries - first)}, s[0].of(query, sample, head),
                     s[3].of(grad, sample, head), s[4].of(mixed, sample, head),
                     s[5].of(logsumexp, sample, head), s[6].of(by_query, sample, head));
      keys.by_key.write(s[7].of(by_key, sample, own));
      keys.by_value.write(s[8].of(by_value, sample, own));
    }
  });
}
