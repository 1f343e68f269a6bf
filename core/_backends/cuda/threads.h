// How a GPU's threads work together: sharing totals, and merging into memory.

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

template <class T> INLINE T from_partner(T x, int distance) {
  return T(__shfl_xor_sync(0xffffffff, x, distance));
}
INLINE complex64 from_partner(complex64 x, int distance) {
  return {from_partner(x.re, distance), from_partner(x.im, distance)};
}

// One array for all of a launch's merges, which may be hundreds.
template <int THREADS> INLINE uint64* shared_words() {
  __shared__ uint64 words[THREADS];
  return words;
}

// Merges `x` over COUNT threads that lie STRIDE apart, in a fixed order. Each gets the total if
// they are adjacent, in one warp or FOR_ALL, and otherwise only the first does. All THREADS of the
// block must call it. The three numbers are powers of two.
template <int THREADS, int STRIDE, int COUNT, bool FOR_ALL = false, class T, class Merge>
INLINE T across(T x, unsigned thread, Merge merge) {
  constexpr int SPAN = STRIDE * COUNT, WARP = 32;
  LANES(5) if ((1 << lane) >= STRIDE && (1 << lane) < SPAN) {
    x = merge(x, from_partner(x, 1 << lane));
  }
  if constexpr (SPAN > WARP) {
    constexpr int STEP = STRIDE > WARP ? STRIDE : WARP;
    T* shared = (T*)shared_words<THREADS>();
    shared[thread] = x;
    __syncthreads();
    const unsigned first = thread / SPAN * SPAN + thread % STRIDE;
    if constexpr (STRIDE == 1) {  // each warp merges the totals of all warps
      x = shared[first + thread % (SPAN / WARP) * WARP];
      LANES(5) if ((WARP << lane) < SPAN) x = merge(x, from_partner(x, 1 << lane));
    } else if (FOR_ALL || thread == first) {
      if (FOR_ALL) x = shared[first];
      LANES(SPAN / STEP) if (lane) x = merge(x, shared[first + lane * STEP]);
    }
    __syncthreads();
  }
  return x;
}

template <int BYTES> struct Word { typedef unsigned type; };
template <> struct Word<8> { typedef uint64 type; };

template <class T, class Merge> INLINE void atomic_merge(T* slot, T x, Merge merge) {
  typedef typename Word<sizeof(T)>::type Bits;
  Bits seen = *(Bits*)slot, expected;
  do {
    expected = seen;
    seen = atomicCAS((Bits*)slot, expected, bit_cast<Bits>(merge(bit_cast<T>(expected), x)));
  } while (seen != expected);
}

template <class T> INLINE void atomic_sum(T* slot, T x) { atomicAdd(slot, x); }
INLINE void atomic_sum(int64* slot, int64 x) { atomicAdd((uint64*)slot, uint64(x)); }
INLINE void atomic_sum(complex64* slot, complex64 x) {
  atomicAdd(&slot->re, x.re), atomicAdd(&slot->im, x.im);
}
template <class T, int N> INLINE void atomic_sum(Vector<T, N>* slot, Vector<T, N> x) {
  LANES(N) atomic_sum(slot->lane + lane, x.lane[lane]);
}
#if __CUDA_ARCH__ >= 900
template <int N> INLINE void atomic_sum(Vector<float, N>* slot, Vector<float, N> x) {
  if constexpr (N == 2) atomicAdd((float2*)slot, *(float2*)&x);
  LANES(N / 4) atomicAdd((float4*)slot + lane, ((float4*)&x)[lane]);
}
#endif
template <class T> INLINE void atomic_prod(T* slot, T x) {
  atomic_merge(slot, x, [](T a, T b) -> T { return a * b; });
}
template <class T> INLINE void atomic_max(T* slot, T x) {
  atomic_merge(slot, x, [](T a, T b) { return maximum(a, b); });
}
template <class T> INLINE void atomic_min(T* slot, T x) {
  atomic_merge(slot, x, [](T a, T b) { return minimum(a, b); });
}
