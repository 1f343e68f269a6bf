// The CPU's half of the prelude. Its float functions have no branches or calls, so loops vectorize.

#define INLINE inline __attribute__((always_inline))
#define LANES(count) for (int lane = 0; lane < (count); ++lane)
#define SOME_LANES(count, left) \
  for (int lane = 0, end = minimum<int64>(count, left); lane < end; ++lane)
#define UNROLL_FULLY
#define UNROLL_A_LITTLE
#define UNROLL_MORE

typedef long long int64;
typedef unsigned long long uint64;
typedef int64 small_offset, large_offset;
typedef uint64 small_counter, large_counter;

template <class To, class From> INLINE To bit_cast(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

// GCC vectorizes a choice by a comparison, but not one by a bool that is the same in all lanes.
INLINE bool compared(bool condition) { return bit_cast<float>(int(condition) << 30) > 0.5f; }
INLINE float chosen(bool condition, float a, float b) { return compared(condition) ? a : b; }
INLINE int chosen(bool condition, int a, int b) { return compared(condition) ? a : b; }
INLINE bool chosen(bool condition, bool a, bool b) { return (condition & a) | (!condition & b); }

// What a row of lanes reads in place of memory that is out of bounds.
alignas(64) static const double ZEROS[1024] = {};
template <class T> INLINE const T* or_zeros(bool is_inside, const T* row) {
  return is_inside ? row : (const T*)ZEROS;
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

FOR_DOUBLE(exp) FOR_DOUBLE(expm1) FOR_DOUBLE(log) FOR_DOUBLE(log1p) FOR_DOUBLE(tanh) FOR_DOUBLE(erf)
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erfc) UNARY(exp2) UNARY(fabs) UNARY(floor) UNARY(lgamma)
UNARY(log10) UNARY(log2) UNARY(rint) UNARY(sin) UNARY(sinh) UNARY(sqrt)
UNARY(tan) UNARY(tgamma) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot)
BINARY(nextafter) BINARY(pow)

template <class T> INLINE T rsqrt(T x) { return 1 / sqrt(x); }

INLINE float multiply_add(float a, float b, float c) {
#if defined(__FMA__) || defined(__aarch64__)
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

// The coefficients are those of the lowest power first.
INLINE float polynomial(float, float only) { return only; }
template <class... Rest> INLINE float polynomial(float x, float first, Rest... rest) {
  return multiply_add(x, polynomial(x, rest...), first);
}

// NaN stays NaN.
INLINE float clamped(float x, float low, float high) {
  const float raised = low > x ? low : x;
  return high < raised ? high : raised;
}

// 2^n * e^r for a small r. The power comes in two halves, to overflow and underflow right.
INLINE float exp(float x) {
  constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves the nearest integer in the lowest bits
  const float limited = clamped(x, -104, 89);
  const float shifted = multiply_add(limited, 1.44269504f, ROUNDER), n = shifted - ROUNDER;
  const float r = multiply_add(n, -1.42860682e-6f, multiply_add(n, -0.693145752f, limited));
  const float near_one =
      polynomial(r, 1, 1, 0.5f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f);
  const unsigned biased = bit_cast<unsigned>(shifted) + 2 * 127, half = biased >> 1;
  return near_one * bit_cast<float>(half << 23) * bit_cast<float>((biased - half) << 23);
}

// n * log(2) + log(m) for m near 1, which is 2 * atanh((m - 1) / (m + 1)).
INLINE float log(float x) {
  const bool is_subnormal = x < 0x1p-126f;
  const int bits = bit_cast<int>(is_subnormal ? x * 0x1p23f : x);
  const int exponent = (bits - bit_cast<int>(0.70710678f)) >> 23;
  const float n = exponent - (is_subnormal ? 23 : 0);
  const float excess = bit_cast<float>(bits - int(unsigned(exponent) << 23)) - 1;
  const float s = excess / (excess + 2);
  const float rest = s * s * polynomial(s * s, 2 / 3.f, 2 / 5.f, 2 / 7.f, 2 / 9.f);
  const float near_one = multiply_add(s, rest - excess, excess);
  const float y = multiply_add(n, 0.693145752f, multiply_add(n, 1.42860682e-6f, near_one));
  const float beyond = x == 0 ? -__builtin_inff() : x < 0 ? __builtin_nanf("") : x;
  return (x > 0) & (x < __builtin_inff()) ? y : beyond;
}

// The second term makes up for the rounding of 1 + x.
INLINE float log1p(float x) {
  const float sum = 1 + x, rough = log(sum), mended = rough + (x - (sum - 1)) / sum;
  return sum == 1 ? x : (sum > 0) & (sum < 0x1p24f) ? mended : rough;
}

// These two use Taylor's series near 0, where the general formulas cancel.
INLINE float expm1(float x) {
  const float near =
      x * polynomial(x, 1, 0.5f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f, 1 / 40320.f);
  const float far = exp(x) - 1;
  return fabs(x) < 0.5f ? near : far;
}

INLINE float tanh(float x) {
  const float near = x * polynomial(x * x, 1, -1 / 3.f, 2 / 15.f, -17 / 315.f, 62 / 2835.f);
  const float far = copysign(1 - 2 / (exp(2 * fabs(x)) + 1), x);
  return fabs(x) < 0.3f ? near : far;
}

// A rational function, fitted for the least relative error: 3.5e-7 with rounding.
INLINE float erf(float x) {
  const float square = x * x;
  const float above = polynomial(square, 1.12837915f, 0.19040741f, 0.0527488523f, 0.00376565886f,
                                 0.000284883912f, 2.05008305e-6f);
  const float below = polynomial(square, 1, 0.502076914f, 0.114109506f, 0.0149692999f,
                                 0.00116254615f, 3.80917337e-5f);
  return fabs(x) > 3.92f ? copysign(1.0f, x) : clamped(x * above / below, -1, 1);
}
