
// Runs `compute` on each item of a batch when XLA calls `Handler`.
#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

struct Buffers {
  void* at[kBuffers + 1];  // After the results comes the GPU's scratch, if it is not local.
  int64_t items;
};

static Buffers gather(ffi::RemainingArgs arguments, ffi::RemainingRets results) {
  Buffers buffers{};
  for (size_t k = 0; k < arguments.size(); k++) {
    buffers.at[k] = arguments.get<ffi::AnyBuffer>(k)->untyped_data();
  }
  for (size_t k = 0; k < results.size(); k++) {
    buffers.at[kArguments + k] = (*results.get<ffi::AnyBuffer>(k))->untyped_data();
  }
  buffers.items = arguments.get<ffi::AnyBuffer>(0)->dimensions()[0];
  return buffers;
}

#ifdef __CUDACC__

// A block is one warp, so that a few thousand items already reach every multiprocessor.
constexpr int kBlock = 32;

__global__ void __launch_bounds__(kBlock) kernel(Buffers buffers) {
  const int64_t item = int64_t(blockIdx.x) * kBlock + threadIdx.x;
  if (item >= buffers.items) return;
#if IS_LOCAL
  Scratch scratch;
  compute(buffers.at, item, scratch, 0);
#else
  compute(buffers.at, item, static_cast<Scratch*>(buffers.at[kBuffers])[blockIdx.x], threadIdx.x);
#endif
}

static ffi::Error launch(cudaStream_t stream, ffi::RemainingArgs in, ffi::RemainingRets out) {
  const Buffers buffers = gather(in, out);
  kernel<<<(buffers.items + kBlock - 1) / kBlock, kBlock, 0, stream>>>(buffers);
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return ffi::Error::Success();
  return ffi::Error::Internal(std::string("mjxctrl's kernel did not launch: ") +
                              cudaGetErrorString(error) + ". Use backend=\"mjx\".");
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Handler, launch,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().RemainingArgs().RemainingRets(),
    {ffi::Traits::kCmdBufferCompatible});

#else

// Each thread takes the next few items until none are left. One that starts late finds none, so
// the caller never waits for a busy pool, and the job outlives the call for its sake.
struct Job {
  Buffers buffers;
  int64_t share;
  std::atomic<int64_t> taken{0}, finished{0};

  __attribute__((noinline)) void work() {
    const std::unique_ptr<Scratch> scratch(new Scratch);
    for (int64_t first; (first = taken.fetch_add(share)) < buffers.items;) {
      const int64_t end = std::min(first + share, buffers.items);
      for (int64_t item = first; item < end; item++) compute(buffers.at, item, *scratch, 0);
      finished += end - first;
    }
  }
};

static ffi::Error launch(ffi::ThreadPool pool, ffi::RemainingArgs in, ffi::RemainingRets out) {
  const auto job = std::make_shared<Job>();
  job->buffers = gather(in, out);
  const int64_t items = job->buffers.items;
  const int64_t threads = std::clamp<int64_t>(pool.num_threads(), 1, items);
  job->share = std::max<int64_t>(items / (16 * threads), 1);
  for (int64_t i = 1; i < threads; i++) pool.Schedule([job] { job->work(); });
  job->work();
  while (job->finished < items) std::this_thread::yield();
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Handler, launch, ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets());

#endif
