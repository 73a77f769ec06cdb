#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/node_file.h"

struct CUstream_st {
  int ordinal;
};
struct CUevent_st {
  double time_us;
};

namespace fabricbench::emulated {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kDeviceBytes = size_t{8} << 20U;

struct Allocation {
  size_t mapped_bytes;
  int gpu;
};

struct Runtime {
  int ordinal = 0;
  double clock_us = 0;
  cudaError_t last_error = cudaSuccess;
  std::map<char*, Allocation> allocations;
  std::map<std::pair<int, int>, bool> peer_access;
};

Runtime& runtime() {
  static Runtime state;
  return state;
}

int gpu_of(int ordinal) { return gpu_count() - 1 - ordinal; }

void protect(int protection) {
  for (const auto& [start, allocation] : runtime().allocations) {
    ::mprotect(start, allocation.mapped_bytes, protection);
  }
}

// The end iterator for host memory.
auto allocation_at(const void* pointer) {
  auto& all = runtime().allocations;
  return std::ranges::find_if(all, [&](const auto& entry) {
    return pointer >= entry.first && pointer < entry.first + entry.second.mapped_bytes;
  });
}

double link_slowness(const void* pointer, const char* link) {
  const auto found = allocation_at(pointer);
  return found == runtime().allocations.end() ? 1 : trait(found->second.gpu, link, 1.0);
}

// Work must go to a stream of the current device.
cudaError_t check_stream(cudaStream_t stream) {
  return stream->ordinal == runtime().ordinal ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

}  // namespace

int current_gpu() { return gpu_of(runtime().ordinal); }
void spend_us(double time_us) {
  runtime().clock_us += time_us * trait(current_gpu(), "slowness", 1.0);
}
DeviceAccess::DeviceAccess() { protect(PROT_READ | PROT_WRITE); }
DeviceAccess::~DeviceAccess() { protect(PROT_NONE); }

extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorECCUncorrectable ? "uncorrectable ECC error encountered"
                                            : "emulated error";
}

cudaError_t cudaGetLastError() { return std::exchange(runtime().last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = gpu_count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  node().value("model", std::string("NVIDIA H200")).copy(properties->name, 255);
  properties->uuid.bytes[14] = static_cast<char>(node().value("id", 0));
  properties->uuid.bytes[15] = static_cast<char>(gpu_of(ordinal));
  properties->pciBusID = trait(gpu_of(ordinal), "pci_bus", 0x10 + gpu_of(ordinal));
  properties->totalGlobalMem = kDeviceBytes;
  properties->major = 9;
  properties->multiProcessorCount = 132;
  properties->memoryBusWidth = 6016;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*ordinal*/) {
  *value = attribute == cudaDevAttrMemoryClockRate ? 3'201'000 : 1 << 20;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaSetDevice(int ordinal) {
  runtime().ordinal = ordinal;
  // The point of the busy check is that this never happens.
  return trait(current_gpu(), "busy", false) ? cudaErrorDevicesUnavailable : cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = runtime().ordinal;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = node().value("free_bytes", kDeviceBytes);
  return cudaSuccess;
}

// The allocation ends as near to a page that is never readable as its alignment allows.
cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const size_t aligned = (bytes + 255) / 256 * 256;
  const size_t mapped = (aligned + kPageBytes - 1) / kPageBytes * kPageBytes;
  auto* start = static_cast<char*>(
      ::mmap(nullptr, mapped + kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  runtime().allocations[start] = {.mapped_bytes = mapped, .gpu = current_gpu()};
  *pointer = start + mapped - aligned;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  const auto found = allocation_at(pointer);
  ::munmap(found->first, found->second.mapped_bytes + kPageBytes);
  runtime().allocations.erase(found);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  *pointer = ::operator new(bytes, std::align_val_t{256});
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  ::operator delete(pointer, std::align_val_t{256});
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const DeviceAccess access;
  std::memset(to, value, bytes);
  return check_stream(stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const DeviceAccess access;
  std::memcpy(to, from, bytes);
  const auto none = runtime().allocations.end();
  const char* link = allocation_at(to) != none && allocation_at(from) != none ? "nvlink_slowness"
                                                                              : "pcie_slowness";
  runtime().clock_us += kCallUs * std::max(link_slowness(to, link), link_slowness(from, link));
  return check_stream(stream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{runtime().ordinal};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return trait(current_gpu(), "ecc_failure", false) ? cudaErrorECCUncorrectable
                                                    : check_stream(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return check_stream(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return check_stream(stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st{};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->time_us = runtime().clock_us += 0.001;
  return check_stream(stream);
}

cudaError_t cudaEventElapsedTime(float* elapsed_ms, cudaEvent_t start, cudaEvent_t stop) {
  *elapsed_ms = static_cast<float>((stop->time_us - start->time_us) / 1e3);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr /*attribute*/, int /*from*/,
                                      int /*to*/) {
  *value = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  if (std::exchange(runtime().peer_access[{runtime().ordinal, peer}], true)) {
    return runtime().last_error = cudaErrorPeerAccessAlreadyEnabled;
  }
  return cudaSuccess;
}

}  // extern "C"
}  // namespace fabricbench::emulated
