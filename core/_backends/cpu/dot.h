// `dot(sums, levels, weights)` adds to each 32-bit lane the products of its four pairs of bytes.
// Weights are signed. There are 255 levels, from LOWEST_LEVEL: VNNI takes them unsigned, and the
// rest signed, which keeps the 16-bit sum of two products from saturating. Every form is exact.

#if defined(__AVX512BW__) ? defined(__AVX512VNNI__) && defined(__AVX512VL__) : defined(__AVXVNNI__)
#define HAS_VNNI 1
#else
#define HAS_VNNI 0
#endif

constexpr int STEPS = 254, LOWEST_LEVEL = HAS_VNNI ? 0 : -127;

typedef Vectors<4>::Ints Ints4;
typedef Vectors<8>::Ints Ints8;
typedef Vectors<16>::Ints Ints16;

template <class Vector> INLINE Vector dot(Vector sums, Vector levels, Vector weights) {
  UNROLLED(byte, 4) sums += (levels << 8 * byte >> 24) * (weights << 8 * byte >> 24);
  return sums;
}

#ifdef __AVX2__
#include <immintrin.h>

INLINE Ints8 dot(Ints8 sums, Ints8 levels, Ints8 weights) {
#if HAS_VNNI && defined(__AVX512BW__)
  return Ints8(_mm256_dpbusd_epi32(__m256i(sums), __m256i(levels), __m256i(weights)));
#elif HAS_VNNI
  return Ints8(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(levels), __m256i(weights)));
#else
  // One factor has to be unsigned, so the weights hand their signs to the levels.
  const __m256i w = __m256i(weights), with_signs = _mm256_sign_epi8(__m256i(levels), w);
  const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), with_signs);
  sums += Ints8(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  asm("" : "+x"(sums));  // or the compiler regroups the additions, and runs out of registers
  return sums;
#endif
}
#endif

#ifdef __AVX512BW__
INLINE Ints16 dot(Ints16 sums, Ints16 levels, Ints16 weights) {
#if HAS_VNNI
  return Ints16(_mm512_dpbusd_epi32(__m512i(sums), __m512i(levels), __m512i(weights)));
#else
  const __m512i x = __m512i(levels), w = __m512i(weights);
  const __m512i with_signs = _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(w), __m512i{}, x);
  const __m512i pairs = _mm512_maddubs_epi16(_mm512_abs_epi8(w), with_signs);
  return sums + Ints16(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#endif
}
#endif

#ifdef __aarch64__
#include <arm_neon.h>

INLINE Ints4 dot(Ints4 sums, Ints4 levels, Ints4 weights) {
  const int8x16_t a = int8x16_t(levels), b = int8x16_t(weights);
#ifdef __ARM_FEATURE_DOTPROD
  return Ints4(vdotq_s32(int32x4_t(sums), a, b));
#else
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return Ints4(vpadalq_s16(int32x4_t(sums), vpaddq_s16(low, vmull_high_s8(a, b))));
#endif
}
#endif
