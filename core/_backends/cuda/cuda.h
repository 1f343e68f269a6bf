// A GPU's half of the prelude. NVRTC already knows the math functions.

#define INLINE __device__ __forceinline__
#define LANES(count) _Pragma("unroll") for (int lane = 0; lane < (count); ++lane)
#define SOME_LANES(count, left) LANES(count) if (lane < (left))
#define UNROLL_FULLY _Pragma("unroll")
#define UNROLL_A_LITTLE _Pragma("unroll 2")
#define UNROLL_MORE _Pragma("unroll 4")

typedef long long int64;
typedef unsigned long long uint64;
typedef int small_offset;
typedef unsigned small_counter;
typedef int64 large_offset;
typedef uint64 large_counter;

// See `Function.launch_early`. A kernel that was launched as usual has nothing to wait for.
#if __CUDA_ARCH__ >= 900
INLINE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
INLINE void wait_for_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
INLINE void prefetch(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }
#else
INLINE void let_next_kernel_start() {}
INLINE void wait_for_earlier_kernels() {}
INLINE void prefetch(const void* line) {}
#endif

// The threads of a launch ask the L2 cache for all of a buffer. That never gives a stale value.
INLINE void prefetch(const void* start, unsigned bytes) {
  const unsigned line = 128, thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned n = thread; n < (bytes + line - 1) / line; n += gridDim.x * blockDim.x) {
    prefetch((const char*)start + n * line);
  }
}

// The same address, for data that is not needed again soon. The L2 cache drops that first.
#if __CUDA_ARCH__ >= 800
extern "C" __device__ void* __nv_associate_access_property(const void*, uint64);
template <class T> INLINE T* streaming(T* address) {
  uint64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return (T*)__nv_associate_access_property(address, policy);
}
#else
template <class T> INLINE T* streaming(T* address) { return address; }
#endif

template <class To, class From> INLINE To bit_cast(From x) {
  To y;
  memcpy(&y, &x, sizeof y);
  return y;
}

INLINE uint64 multiply_high(uint64 a, uint64 b) { return __umul64hi(a, b); }

// Hardware's approximations, within a few units in the last place, where the result is in [0, 1].
INLINE float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
INLINE float decay(float x) { return __expf(x); }

#if __CUDA_ARCH__ >= 800
INLINE float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE float rectified(float a) { return maximum(a, 0.0f); }
#endif

INLINE float round_to_bfloat16(float x) {
  unsigned bits = bit_cast<unsigned>(x);
#if __CUDA_ARCH__ >= 800
  // The paired form runs at four times the rate of the single one, and leaves a float's bits.
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(bits) : "f"(x));
#else
  bits = x != x ? 0x7fc00000 : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
#endif
  return bit_cast<float>(bits);
}

INLINE float from_float16(unsigned short half) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
}

INLINE unsigned short to_float16(float x) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}
