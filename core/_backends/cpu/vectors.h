// What the kernels that are written by hand share: the machine's vectors.

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

#ifdef __clang__
#pragma clang fp contract(fast)
#else
#pragma GCC optimize("fp-contract=fast")
#endif
#define UNROLLED(name, count) _Pragma("GCC unroll 16") for (int name = 0; name < (count); ++name)
#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

typedef long long int64;

static int64 least(int64 a, int64 b) { return a < b ? a : b; }
static int64 most(int64 a, int64 b) { return a > b ? a : b; }
static int64 parts_in(int64 whole, int64 part) { return (whole + part - 1) / part; }

template <int N> struct Vectors {
  typedef float Floats __attribute__((vector_size(4 * N)));
  typedef int Ints __attribute__((vector_size(4 * N)));
};
typedef Vectors<LANES>::Floats Floats;
typedef Vectors<LANES>::Ints Ints;

// These two take any address, aligned or not.
template <class Vector> INLINE Vector load(const void* source) {
  Vector x;
  __builtin_memcpy(&x, source, sizeof x);
  return x;
}
template <class Vector> INLINE void store(void* target, Vector x) {
  __builtin_memcpy(target, &x, sizeof x);
}

template <class Vector> INLINE Vector smaller(Vector a, Vector b) { return a < b ? a : b; }
template <class Vector> INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }

// Each lane changes places with the one that is DISTANCE away, a power of two.
template <int DISTANCE, class Vector> INLINE Vector swapped(Vector x) {
  Vector result;
  UNROLLED(lane, sizeof x / 4) result[lane] = x[lane ^ DISTANCE];
  return result;
}

// Each lane gets the combination of the SPAN neighbours that it is one of.
template <int SPAN, class Vector, class Combine> INLINE Vector across(Vector x, Combine combine) {
  if constexpr (SPAN == 1) return x;
  else return across<SPAN / 2>(combine(x, swapped<SPAN / 2>(x)), combine);
}

template <class Vector> INLINE float total(Vector x) {
  return across<sizeof x / 4>(x, [](Vector a, Vector b) { return a + b; })[0];
}

// Memory for as long as a scope lasts. It starts on a cache line, and holds anything at first.
template <class T> class Scratch {
  struct alignas(64) Line { char bytes[64]; };
  Line* const lines;

 public:
  explicit Scratch(int64 count) : lines(new Line[parts_in(count * sizeof(T), 64)]) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { delete[] lines; }
  operator T*() const { return (T*)lines; }
};

// Calls `use` with `count`, from 1 to MOST, as the `value` of a type.
template <int N> struct Count { static constexpr int value = N; };
template <int MOST, class Use> INLINE void with_constant(int64 count, Use use) {
  if constexpr (MOST > 1)
    if (count < MOST) return with_constant<MOST - 1>(count, use);
  use(Count<MOST>());
}
