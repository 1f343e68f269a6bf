// What every generated kernel may call, on the CPU and on a GPU. It includes no header, which would
// cost more to compile than the kernels do. The backend's own header comes first, and defines
// INLINE, bit_cast, multiply_high, the 16-bit conversions, and the math functions.

typedef unsigned char uint8;
typedef signed char int8;

struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };

struct alignas(8) complex64 {
  float re, im;
  complex64() = default;
  INLINE complex64(float re, float im = 0) : re(re), im(im) {}
  INLINE explicit operator bool() const { return re != 0 || im != 0; }
};
INLINE complex64 operator+(complex64 a, complex64 b) { return {a.re + b.re, a.im + b.im}; }
INLINE complex64 operator-(complex64 a, complex64 b) { return {a.re - b.re, a.im - b.im}; }
INLINE complex64 operator-(complex64 a) { return {-a.re, -a.im}; }
INLINE complex64 operator*(complex64 a, complex64 b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
// Smith's method, as in NumPy and PyTorch: it squares nothing, and takes divisors of 0 and inf.
INLINE complex64 operator/(complex64 a, complex64 b) {
  if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.im)};
  if (fabs(b.re) >= fabs(b.im)) {
    const float ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
    return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
  }
  const float ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
  return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
}
INLINE bool operator==(complex64 a, complex64 b) { return a.re == b.re && a.im == b.im; }
INLINE bool operator!=(complex64 a, complex64 b) { return !(a == b); }

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector { T lane[N]; };

INLINE double infinity() { return bit_cast<double>(0x7ff0000000000000LL); }
INLINE double not_a_number() { return bit_cast<double>(0x7ff8000000000000LL); }

// Memory holds 16-bit floats. Variables hold them as floats that are already rounded.

template <class T> INLINE T widen(T x) { return x; }
INLINE float widen(float16 x) { return from_float16(x.bits); }
INLINE float widen(bfloat16 x) { return bit_cast<float>(unsigned(x.bits) << 16); }

// A vector that was loaded. Narrow elements stay in their words, or the compiler would take them
// all apart first, with an instruction for each.
template <class T, int N, bool IN_WORDS = (sizeof(T) < 4 && sizeof(T) * N >= 4)> struct Loaded {
  Vector<T, N> vector;
  INLINE auto operator[](int lane) const { return widen(vector.lane[lane]); }
};
template <class T, int N> struct Loaded<T, N, true> {
  Vector<unsigned, sizeof(T) * N / 4> words;
  INLINE auto operator[](int lane) const {
    const int byte = lane * sizeof(T);
    return widen(lowest(words.lane[byte / 4] >> byte % 4 * 8, T()));
  }
  template <class S> INLINE static S lowest(unsigned bits, S) { return S(uint8(bits)); }
  INLINE static short lowest(unsigned bits, short) { return bits; }
  INLINE static float16 lowest(unsigned bits, float16) { return {(unsigned short)bits}; }
  INLINE static float lowest(unsigned bits, bfloat16) { return bit_cast<float>(bits << 16); }
};

template <class T> INLINE void put(T& slot, T x) { slot = x; }
INLINE void put(float16& slot, float x) { slot.bits = to_float16(x); }
INLINE void put(bfloat16& slot, float x) { slot.bits = bit_cast<unsigned>(x) >> 16; }

template <class T> struct As {
  template <class S> INLINE static T from(S x) { return T(x); }
  INLINE static T from(complex64 x) { return T(x.re); }
};
template <> struct As<bool> {
  template <class S> INLINE static bool from(S x) { return bool(x); }
};
template <> struct As<uint8> {  // through int, so that negative floats wrap on every device
  template <class S> INLINE static uint8 from(S x) { return uint8(As<int>::from(x)); }
};
template <> struct As<complex64> {
  template <class S> INLINE static complex64 from(S x) { return complex64(x); }
};
template <> struct As<float16> {
  template <class S> INLINE static float from(S x) {
    return from_float16(to_float16(As<float>::from(x)));
  }
};
template <> struct As<bfloat16> {
  template <class S> INLINE static float from(S x) { return round_to_bfloat16(As<float>::from(x)); }
};
template <class T, class S> INLINE auto as(S x) { return As<T>::from(x); }

// Indices

template <class T, class S> INLINE bool below(T index, S size) {
  return (index >= 0) & (index < size);
}

INLINE int64 checked_index(int64 index, int64 size, bool wraps, bool is_read, int64* fault) {
  const int64 position = wraps && index < 0 ? index + size : index;
  if (below(position, size)) return position;
  if (is_read) fault[1] = index, fault[2] = size, fault[0] = 1;
  return 0;
}

INLINE bool is_faultless(int64 serial, int64* fault) {
  if (fault[0]) return false;
  fault[3] = serial;
  return true;
}

// Arithmetic, with NumPy's answers where C has others or none

template <class A, class B> INLINE auto chosen(bool condition, A a, B b) { return condition ? a : b; }
template <class T> INLINE T maximum(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <class T> INLINE T minimum(T a, T b) { return (a < b) | (a != a) ? a : b; }
template <class T> INLINE T rectified(T a) { return a < 0 ? 0 : a; }
template <class T> INLINE T absolute(T a) { return a <= 0 ? 0 - a : a; }
template <class T> INLINE T invert(T a) { return ~a; }
INLINE bool invert(bool a) { return !a; }
template <class T> INLINE T decay(T a) { return exp(a); }
template <class T> INLINE T sigmoid(T a) { return 1 / (1 + exp(-a)); }

template <class T> INLINE T truncated_remainder(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }
INLINE float truncated_remainder(float a, float b) { return fmod(a, b); }
INLINE double truncated_remainder(double a, double b) { return fmod(a, b); }

template <class T> INLINE T floor_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> INLINE T floor_divide(T a, T b) {
  return b == 0 ? 0 : b == -1 ? 0 - a : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T> INLINE T floor_divide_floats(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod(a, b);
  const T nearly = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), whole = floor(nearly);
  return nearly == 0 ? copysign(T(0), a / b) : whole + (nearly - whole > T(0.5));
}
INLINE float floor_divide(float a, float b) { return floor_divide_floats(a, b); }
INLINE double floor_divide(double a, double b) { return floor_divide_floats(a, b); }

template <class T> INLINE T power(T base, T exponent) {
  if (exponent < 0 && absolute(base) != 1) return 0;
  uint64 result = 1, square = base;
  for (uint64 bits = absolute(exponent); bits; bits /= 2, square *= square) {
    if (bits & 1) result *= square;
  }
  return T(result);
}
INLINE float power(float base, float exponent) { return pow(base, exponent); }
INLINE double power(double base, double exponent) { return pow(base, exponent); }

// Philox4x64-10 (Salmon et al., 2011), with NumPy's order of blocks and words

struct RandomBlock {
  uint64 a, b, c, d;
  INLINE uint64 word(int n) const { return n == 0 ? a : n == 1 ? b : n == 2 ? c : d; }
};

INLINE RandomBlock philox(uint64 seed, uint64 draw, uint64 block) {
  uint64 a = block + 1, b = draw, c = 0, d = 0, low_key = seed, high_key = 0;
  LANES(10) {
    const uint64 first = 0xD2E7470EE14C6C93ULL, second = 0xCA5A826395121157ULL;
    const uint64 next_a = multiply_high(second, c) ^ b ^ low_key;
    const uint64 next_c = multiply_high(first, a) ^ d ^ high_key;
    b = second * c, d = first * a, a = next_a, c = next_c;
    low_key += 0x9E3779B97F4A7C15ULL, high_key += 0xBB67AE8584CAA73BULL;
  }
  return {a, b, c, d};
}
INLINE float uniform32(RandomBlock block, int half) {
  const unsigned bits = block.word(half / 2) >> (half % 2 * 32);
  return (bits >> 8) * (1.0f / 16777216);
}
INLINE unsigned at_least(RandomBlock block, float least) {  // a bit for each of its eight floats
  unsigned bits = 0;
  LANES(8) bits |= (uniform32(block, lane) >= least) << lane;
  return bits;
}

INLINE double uniform64(RandomBlock block, int word) {
  return (block.word(word) >> 11) * (1.0 / 9007199254740992);
}
