// The CPU's half of the prelude. Its float functions have no branches or calls, so loops vectorize.

#define INLINE inline __attribute__((always_inline))
#define LANES(count) for (int lane = 0; lane < (count); ++lane)
#define SOME_LANES(count, left) for (int lane = 0, end = minimum<int64>(count, left); lane < end; ++lane)
#define UNROLL_FULLY
#define UNROLL_A_LITTLE

typedef long long int64;
typedef unsigned long long uint64;
typedef int64 small_offset, large_offset;
typedef uint64 small_counter, large_counter;

template <class To, class From> INLINE To bit_cast(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

INLINE uint64 multiply_high(uint64 a, uint64 b) { return (unsigned __int128)a * b >> 64; }

INLINE float round_to_bfloat16(float x) {
  const unsigned bits = bit_cast<unsigned>(x);
  const unsigned rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
  return bit_cast<float>(x != x ? 0x7fc00000 : rounded);
}

INLINE float from_float16(unsigned half) {
  const unsigned size = (half & 0x7fff) << 13;
  const unsigned scaled = bit_cast<unsigned>(bit_cast<float>(size) * 0x1p112f);  // rebiases
  return bit_cast<float>((size >= 0x0f800000 ? size | 0x7f800000 : scaled) | (half & 0x8000) << 16);
}

INLINE unsigned short to_float16(float x) {
  const unsigned bits = bit_cast<unsigned>(x), size = bits & 0x7fffffff;
  const unsigned tiny = bit_cast<unsigned>(bit_cast<float>(size) + 0.5f) - 0x3f000000;
  const unsigned normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  const unsigned huge = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  return (size < 0x38800000 ? tiny : size < 0x47800000 ? normal : huge) | (bits >> 16 & 0x8000);
}

#define FOR_DOUBLE(name) INLINE double name(double x) { return __builtin_##name(x); }
#define UNARY(name) FOR_DOUBLE(name) INLINE float name(float x) { return __builtin_##name##f(x); }
#define BINARY(name) \
  INLINE double name(double a, double b) { return __builtin_##name(a, b); } \
  INLINE float name(float a, float b) { return __builtin_##name##f(a, b); }

FOR_DOUBLE(exp) FOR_DOUBLE(tanh) FOR_DOUBLE(erf)
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erfc) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(lgamma)
UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(rint) UNARY(sin) UNARY(sinh) UNARY(sqrt)
UNARY(tan) UNARY(tgamma) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot)
BINARY(nextafter) BINARY(pow)

template <class T> INLINE T rsqrt(T x) { return 1 / sqrt(x); }

// The coefficients are those of the lowest power first.
INLINE float polynomial(float, float only) { return only; }
template <class... Rest> INLINE float polynomial(float x, float first, Rest... rest) {
#if defined(__FMA__) || defined(__aarch64__)
  return __builtin_fmaf(x, polynomial(x, rest...), first);
#else
  return first + x * polynomial(x, rest...);
#endif
}

// 2^n * e^r for a small r. The power comes in two halves, so that it overflows and underflows right.
INLINE float exp(float x) {
  const float limited = x > 89 ? 89 : x > -104 ? x : -104;
  const float n = limited * 1.44269504f + 12582912.0f - 12582912.0f;
  const float r = limited - n * 0.693145752f - n * 1.42860682e-6f;
  const float near_one = polynomial(r, 1, 1, 0.5f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f);
  const int half = int(n) >> 1, rest = int(n) - half;
  const float y = near_one * bit_cast<float>((half + 127) << 23) * bit_cast<float>((rest + 127) << 23);
  return x != x ? x : y;
}

// Taylor's series near 0, where the general formulas cancel.
INLINE float tanh(float x) {
  const float near = x * polynomial(x * x, 1, -1 / 3.f, 2 / 15.f, -17 / 315.f, 62 / 2835.f);
  const float far = copysign(1 - 2 / (exp(2 * fabs(x)) + 1), x);
  return fabs(x) < 0.3f ? near : far;
}

// Far from 0: Abramowitz and Stegun's 7.1.26, within 1.5e-7.
INLINE float erf(float x) {
  const float series = polynomial(x * x, 1, -1 / 3.f, 1 / 10.f, -1 / 42.f, 1 / 216.f, -1 / 1320.f);
  const float t = 1 / (1 + 0.3275911f * fabs(x));
  const float tail = polynomial(t, 0, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f);
  return fabs(x) < 0.5f ? 1.12837917f * x * series : copysign(1 - tail * exp(-x * x), x);
}
