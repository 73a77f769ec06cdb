#include "kernels/backends/cuda/cuda_device.h"

#include <cuda.h>
#include <dlfcn.h>

#include <thread>

#include "common/error.h"
#include "common/units.h"
#include "kernels/backends/cuda/cublas_gemm.h"
#include "kernels/harness/host_memory.h"

namespace fabricbench {
namespace {

// About 50 us: time enough for the host to queue the start event and the first call behind it, so
// that the latency of that launch is not timed.
constexpr long long kLeadInCycles = 100'000;

}  // namespace

void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) {
    return;
  }
  const bool hardware =
      status == cudaErrorECCUncorrectable || status == cudaErrorNvlinkUncorrectable;
  fail(hardware ? ErrorKind::hardware : ErrorKind::failed, "CUDA cannot {}: {}", action,
       cudaGetErrorString(status));
}

CudaDevice::CudaDevice(int ordinal) : ordinal_(ordinal) {
  activate();
  for (Stream* owner : {&stream_, &side_stream_}) {
    cudaStream_t created = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "create a stream");
    owner->reset(created);
  }
  for (Event* owner : {&start_, &stop_, &handover_}) {
    cudaEvent_t created = nullptr;
    const unsigned flags = owner == &handover_ ? cudaEventDisableTiming : cudaEventDefault;
    check_cuda(cudaEventCreateWithFlags(&created, flags), "create an event");
    owner->reset(created);
  }
  mismatch_log_ = allocate(sizeof(MismatchLog), Memory::device);
}

cudaStream_t CudaDevice::activate() {
  // Asking is cheaper than setting, and launch latency is measured through here.
  int current = -1;
  if (!stream_ || cudaGetDevice(&current) != cudaSuccess || current != ordinal_) {
    check_cuda(cudaSetDevice(ordinal_), "open the GPU");
  }
  return stream_.get();
}

// The runtime has no call for this, and has loaded the driver's library already.
std::optional<int> CudaDevice::export_dmabuf(Bytes bytes) {
  activate();
  void* driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto get_handle = reinterpret_cast<decltype(&cuMemGetHandleForAddressRange)>(
      driver == nullptr ? nullptr : ::dlsym(driver, "cuMemGetHandleForAddressRange"));
  int descriptor = -1;
  if (get_handle == nullptr ||
      get_handle(&descriptor, reinterpret_cast<CUdeviceptr>(bytes.data()), bytes.size(),
                 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return descriptor;
}

std::uint64_t CudaDevice::free_bytes() {
  activate();
  size_t free = 0;
  size_t total = 0;
  check_cuda(cudaMemGetInfo(&free, &total), "read the free memory");
  return free;
}

std::uint64_t CudaDevice::last_level_cache_bytes() {
  int bytes = 0;
  check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, ordinal_), "read the L2 size");
  return bytes;
}

Buffer CudaDevice::allocate(size_t bytes, Memory memory) {
  if (bytes == 0) {
    return {};
  }
  if (memory == Memory::pageable_host) {
    return allocate_host(bytes);
  }
  activate();
  const bool pinned = memory == Memory::pinned_host;
  void* data = nullptr;
  const std::string action =
      fmt::format("allocate {} of {} memory", format_bytes(static_cast<double>(bytes)),
                  pinned ? "pinned" : "GPU");
  check_cuda(pinned ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes), action.c_str());
  return {data, bytes, [this, pinned](std::byte* start) {
            if (abandoned_) {
              return;
            }
            if (pinned) {
              cudaFreeHost(start);
            } else {
              cudaFree(start);
            }
          }};
}

void CudaDevice::fill(Bytes bytes, const Pattern& pattern) {
  check_cuda(launch_fill(activate(), bytes.data(), bytes.size(), pattern), "fill a buffer");
}

Mismatches CudaDevice::collect_mismatches(const std::function<cudaError_t(MismatchLog*)>& launch) {
  check_cuda(cudaMemsetAsync(mismatch_log_.data(), 0, sizeof(MismatchLog), activate()),
             "clear the mismatch log");
  check_cuda(launch(reinterpret_cast<MismatchLog*>(mismatch_log_.data())), "compare a buffer");
  // A copy to pageable memory waits inside the driver, where the watchdog cannot run.
  synchronize();
  const auto log = download<MismatchLog>(*this, mismatch_log_.bytes());
  const auto located = std::span(log.offsets).first(std::min<size_t>(log.count, kMaxLocations));
  Mismatches found{.count = log.count, .offsets = {located.begin(), located.end()}};
  std::ranges::sort(found.offsets);
  return found;
}

Mismatches CudaDevice::compare(Bytes bytes, const Pattern& pattern, Scan scan) {
  return collect_mismatches([&](MismatchLog* log) {
    return launch_compare(stream_.get(), bytes.data(), bytes.size(), pattern, scan, log);
  });
}

Mismatches CudaDevice::compare_bits(Bytes actual, Bytes expected, unsigned element_bytes) {
  const auto compare_as = [&](unsigned width) {
    return collect_mismatches([&](MismatchLog* log) {
      return launch_compare_bits(stream_.get(), actual.data(), expected.data(), actual.size(),
                                 width, log);
    });
  };
  // Wide words are several times faster, which keeps a burn's load up. Only a mismatch needs
  // counting by element.
  Mismatches wide = compare_as(actual.size() % 8 == 0 ? 8 : element_bytes);
  if (wide.count == 0) {
    return wide;
  }
  const Mismatches exact = compare_as(element_bytes);
  return exact.count > 0 ? exact : wide;
}

Mismatches CudaDevice::compare_values(const Closeness& closeness) {
  return collect_mismatches(
      [&](MismatchLog* log) { return launch_compare_values(stream_.get(), closeness, log); });
}

void CudaDevice::copy(Bytes to, Bytes from) {
  check_cuda(cudaMemcpyAsync(to.data(), from.data(), from.size(), cudaMemcpyDefault, activate()),
             "copy");
}

void CudaDevice::hand_over(cudaStream_t done, cudaStream_t waiting) {
  check_cuda(cudaEventRecord(handover_.get(), done), "record an event");
  check_cuda(cudaStreamWaitEvent(waiting, handover_.get(), 0), "order two streams");
}

cudaStream_t CudaDevice::fork_side_stream() {
  hand_over(activate(), side_stream_.get());
  return side_stream_.get();
}

void CudaDevice::join_side_stream() { hand_over(side_stream_.get(), activate()); }

void CudaDevice::copy_both(Bytes to, Bytes from, Bytes other_to, Bytes other_from) {
  cudaStream_t side = fork_side_stream();
  copy(to, from);
  check_cuda(cudaMemcpyAsync(other_to.data(), other_from.data(), other_from.size(),
                             cudaMemcpyDefault, side),
             "copy");
  join_side_stream();
}

void CudaDevice::stream(const StreamWork& work) {
  check_cuda(launch_stream(activate(), work), "launch the bandwidth kernel");
}

void CudaDevice::chase(Bytes chain, Bytes cursor, std::uint64_t steps) {
  check_cuda(launch_chase(activate(), reinterpret_cast<const std::uint64_t*>(chain.data()),
                          reinterpret_cast<ChaseCursor*>(cursor.data()), steps),
             "launch the latency kernel");
}

std::unique_ptr<PreparedMatmul> CudaDevice::prepare_matmul(const Matmul& matmul) {
  return prepare_cublas_matmul(*this, matmul, cublas_);
}

void CudaDevice::reference_gemm(const GemmWork& work) {
  check_cuda(launch_reference_gemm(activate(), work), "launch the reference GEMM");
}

PeerLink CudaDevice::connect(Device& peer) {
  const int other = dynamic_cast<CudaDevice&>(peer).ordinal_;
  const auto attribute = [&](cudaDeviceP2PAttr which) {
    int value = 0;
    const cudaError_t status = cudaDeviceGetP2PAttribute(&value, which, ordinal_, other);
    if (status == cudaErrorNotSupported) {
      cudaGetLastError();
      // Not `unsupported`, which would let an optional step pass over links that may be there.
      fail(ErrorKind::failed, "the driver does not say how its GPUs are linked");
    }
    check_cuda(status, "describe a GPU link");
    return value;
  };
  if (attribute(cudaDevP2PAttrAccessSupported) == 0) {
    return {};
  }
  activate();
  const cudaError_t status = cudaDeviceEnablePeerAccess(other, 0);
  if (status == cudaErrorPeerAccessAlreadyEnabled) {
    cudaGetLastError();  // Or the next launch would report it.
  } else if (status == cudaErrorPeerAccessUnsupported || status == cudaErrorNotSupported) {
    cudaGetLastError();
    return {};
  } else {
    check_cuda(status, "enable access to a peer GPU");
  }
  // NVLink carries atomic operations between GPUs, and PCIe does not.
  return {.direct = true,
          .nvlink = attribute(cudaDevP2PAttrNativeAtomicSupported) != 0,
          .performance_rank = attribute(cudaDevP2PAttrPerformanceRank)};
}

bool CudaDevice::is_working() {
  const cudaError_t status = cudaStreamQuery(stream_.get());
  if (status == cudaErrorNotReady) {
    cudaGetLastError();  // Or the next launch might report it.
    return true;
  }
  check_cuda(status, "finish its work");
  return false;
}

void CudaDevice::check_earlier_work() {
  activate();
  is_working();
}

void CudaDevice::synchronize() {
  cudaStream_t queue = activate();
  while (watchdog_ && is_working()) {
    watchdog_();
    std::this_thread::yield();
  }
  check_cuda(cudaStreamSynchronize(queue), "finish its work");
}

double CudaDevice::time_us(const std::function<void()>& queue_work) {
  check_cuda(launch_delay(activate(), kLeadInCycles), "launch the lead-in kernel");
  check_cuda(cudaEventRecord(start_.get(), stream_.get()), "record an event");
  queue_work();
  check_cuda(cudaEventRecord(stop_.get(), activate()), "record an event");
  synchronize();
  float elapsed_ms = 0;
  check_cuda(cudaEventElapsedTime(&elapsed_ms, start_.get(), stop_.get()), "read the timer");
  return elapsed_ms * 1e3;
}

}  // namespace fabricbench
