
// Runs `compute` on each item of a batch when XLA calls `Handler`.
#include "xla/ffi/api/c_api.h"

struct Buffers {
  void* at[kBuffers + 1];  // After the results comes the GPU's scratch, if XLA gives it.
  int64_t items;
};

#ifdef __CUDACC__

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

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

// A block is one warp, so that a few thousand items already reach every multiprocessor.
constexpr int kItemsABlock = IS_WARP ? 1 : kWarp;
// Reads of a buffer are slow, so more blocks take turns, each with fewer registers.
constexpr int kLeastResident = HAS_BUFFER ? 16 : 1;

__global__ void __launch_bounds__(kWarp, kLeastResident) kernel(Buffers buffers) {
#if HAS_BUFFER
  Scratch& scratch = static_cast<Scratch*>(buffers.at[kBuffers])[blockIdx.x];
  compute(buffers.at, blockIdx.x, scratch, threadIdx.x % kWarp);
#elif IS_WARP
  __shared__ Scratch scratch;
  compute(buffers.at, blockIdx.x, scratch, threadIdx.x % kWarp);
#else
  Scratch scratch;
  const int64_t item = int64_t(blockIdx.x) * kWarp + threadIdx.x;
  if (item < buffers.items) compute(buffers.at, item, scratch, 0);
#endif
}

static ffi::Error launch(cudaStream_t stream, ffi::RemainingArgs in, ffi::RemainingRets out) {
  const Buffers buffers = gather(in, out);
  kernel<<<(buffers.items + kItemsABlock - 1) / kItemsABlock, kWarp, 0, stream>>>(buffers);
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return ffi::Error::Success();
  return ffi::Error::Internal(std::string("mjxctrl's kernel did not launch: ") +
                              cudaGetErrorString(error) + ". Use backend=\"mjx\".");
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Handler, launch,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().RemainingArgs().RemainingRets(),
    {ffi::Traits::kCmdBufferCompatible});

#else  // This uses XLA's C interface, since the C++ one would take longer to build than the kernel.

#include <sched.h>

#include <atomic>

// Each thread takes the next few items until none are left. One that starts late finds none, so
// the caller never waits for a busy pool, and the job outlives the call for its sake.
struct Job {
  Buffers buffers;
  int64_t share;
  std::atomic<int64_t> taken{0}, finished{0}, owners{1};

  __attribute__((noinline)) void work() {
    Scratch* scratch = new Scratch;
    for (int64_t item; (item = taken.fetch_add(share)) < buffers.items;) {
      const int64_t count = min_(share, buffers.items - item);
      for (int64_t i = 0; i < count; i++) compute(buffers.at, item + i, *scratch, 0);
      finished += count;
    }
    delete scratch;
  }

  void release() {
    if (--owners == 0) delete this;
  }
};

static void help(void* job) {
  static_cast<Job*>(job)->work();
  static_cast<Job*>(job)->release();
}

// Gives whether there was no error. Without XLA's pool of threads, the caller works alone.
static bool succeeded(const XLA_FFI_Api* api, XLA_FFI_Error* error) {
  XLA_FFI_Error_Destroy_Args args{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  if (error) api->XLA_FFI_Error_Destroy(&args);
  return !error;
}

extern "C" XLA_FFI_Error* Handler(XLA_FFI_CallFrame* call) {
  if (call->extension_start && call->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata* metadata = ((XLA_FFI_Metadata_Extension*)call->extension_start)->metadata;
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                             XLA_FFI_API_MINOR};
    metadata->traits = 0;
    metadata->state_type_id = XLA_FFI_UNKNOWN_TYPE_ID;
    return nullptr;
  }
  Job* job = new Job;
  for (int k = 0; k < kBuffers; k++) {
    void* buffer = k < kArguments ? call->args.args[k] : call->rets.rets[k - kArguments];
    job->buffers.at[k] = static_cast<XLA_FFI_Buffer*>(buffer)->data;
  }
  const int64_t items = static_cast<XLA_FFI_Buffer*>(call->args.args[0])->dims[0];
  const XLA_FFI_Api* api = call->api;
  int64_t threads = 1;
  XLA_FFI_ThreadPool_NumThreads_Args count{XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, nullptr,
                                           call->ctx, &threads};
  succeeded(api, api->XLA_FFI_ThreadPool_NumThreads(&count));
  threads = max_<int64_t>(min_(threads, items), 1);
  job->buffers.items = items;
  job->share = max_<int64_t>(items / (16 * threads), 1);
  XLA_FFI_ThreadPool_Schedule_Args task{XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr,
                                        call->ctx, help, job};
  for (int64_t i = 1; i < threads; i++) {
    job->owners++;
    if (!succeeded(api, api->XLA_FFI_ThreadPool_Schedule(&task))) job->owners--;
  }
  job->work();
  while (job->finished < items) sched_yield();
  job->release();
  return nullptr;
}

#endif
