// Runs CUDA source on the CPU: each thread of a block is a fiber, and barriers switch between them.

#include <setjmp.h>
#include <ucontext.h>

#define __global__
#define __device__ static
#define __noinline__
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)

static struct { unsigned x; } blockIdx, threadIdx;
static struct { ucontext_t start; jmp_buf resume; bool is_done; char stack[1 << 15]; } fibers[1024];
static jmp_buf scheduler;
static void (*running)(const int64*);
static const int64* running_words;

static unsigned block_size;

static float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

static void let_next_kernel_start() {}
static void wait_for_earlier_kernels() {}
static void prefetch(const void* start, unsigned bytes = 0) {}
template <class T> static T* streaming(T* address) { return address; }

// Each arrival counts, so a barrier opens when the count reaches the next multiple of `count`.
static void wait_for(unsigned long& arrivals, unsigned count) {
  for (const auto all = (arrivals++ / count + 1) * count; arrivals < all;) {
    if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
  }
}

static unsigned long block_arrivals, warp_arrivals[32];
static void __syncthreads() { wait_for(block_arrivals, block_size); }
static void __syncwarp() { wait_for(warp_arrivals[threadIdx.x / 32], 32); }

// Gives `read` the value that each lane of the warp has passed.
template <class T, class Read> static void share_in_warp(T x, Read read) {
  static T values[1024];
  values[threadIdx.x] = x;
  __syncwarp();
  read(values + threadIdx.x / 32 * 32);
  __syncwarp();
}

template <class T> static T __shfl_xor_sync(unsigned, T x, int distance) {
  share_in_warp(x, [&](const T* lanes) { x = lanes[threadIdx.x % 32 ^ distance]; });
  return x;
}

template <class T> static void atomicAdd(T* slot, T x) { *slot += x; }
static void __threadfence() {}
static unsigned atomicInc(unsigned* slot, unsigned most) {
  const unsigned old = *slot;
  *slot = old >= most ? 0 : old + 1;
  return old;
}
template <class T> static T atomicCAS(T* slot, T expected, T x) {
  const T old = *slot;
  if (old == expected) *slot = x;
  return old;
}

static void fiber() {
  running(running_words);
  fibers[threadIdx.x].is_done = true;
  _longjmp(scheduler, 1);
}

static __attribute__((noinline)) void enter(unsigned thread, bool is_first) {
  auto& own = fibers[threadIdx.x = thread];
  if (_setjmp(scheduler)) return;
  if (!is_first) _longjmp(own.resume, 1);
  getcontext(&own.start);
  own.start.uc_stack = {own.stack, 0, sizeof own.stack};
  makecontext(&own.start, fiber, 0);
  setcontext(&own.start);
}

// Blocks run last to first, and threads in alternate orders, so that a missing barrier shows.
static void launch(void (*kernel)(const int64*), const int64* words,
                   unsigned blocks, unsigned threads, bool has_barriers) {
  running = kernel, running_words = words, block_size = threads;
  for (blockIdx.x = blocks; blockIdx.x--;) {
    if (!has_barriers) {
      for (threadIdx.x = threads; threadIdx.x--;) kernel(words);
      continue;
    }
    for (unsigned n = 0; n < threads; ++n) fibers[n].is_done = false;
    block_arrivals = 0;
    for (bool is_first = true, is_busy = true; is_busy; is_first = false) {
      is_busy = false;
      for (unsigned n = 0; n < threads; ++n) {
        const unsigned thread = blockIdx.x % 2 ? threads - 1 - n : n;
        if (!fibers[thread].is_done) enter(thread, is_first), is_busy = true;
      }
    }
  }
}

template <class T> static T next_argument(const int64*& words) {
  T argument;
  __builtin_memcpy(&argument, words, sizeof(T));
  words += sizeof(T) / 8;
  return argument;
}

template <class... Types> static void call(void (*kernel)(Types...), const int64* words) {
  struct Ordered {
    Ordered(void (*kernel)(Types...), Types... arguments) { kernel(arguments...); }
  };
  Ordered{kernel, next_argument<Types>(words)...};  // braces evaluate from left to right
}

// CUDA takes a kernel's arguments as one buffer, and each must fill whole words of it.
template <class... Types> static void check_count(void (*)(Types...), int words) {
  static_assert(((sizeof(Types) % 8 == 0) && ...));
  if (8 * words != (0 + ... + sizeof(Types))) __builtin_trap();
}
