// Device and pinned memory, and the copies between them.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "common/units.h"
#include "kernels/harness/host_memory.h"
#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/gpu_model.h"
#include "tests/emulated_gpu/node_file.h"

namespace fabricbench::emulated {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr int kHost = -1;
constexpr double kMostHostSteps = 1 << 20;
// What a context takes of a real GPU's memory.
constexpr size_t kContextBytes = 600 * kMiB;
constexpr std::uint64_t kFullSizeHostBytes = 1024 * kGiB;

struct Allocation {
  size_t mapped_bytes = 0;
  int gpu = kHost;
  bool is_uncomputed = false;
  bool was_uploaded = false;
};

struct Heap {
  std::map<const char*, Allocation> allocations;
  // Pageable memory that a copy should have written, and that has not been compared since.
  std::set<const void*> uncomputed_pageable;
};

Heap& heap() {
  static Heap state;
  return state;
}

// Null for pageable memory.
auto* allocation_at(const void* pointer) {
  auto& all = heap().allocations;
  const auto* byte = static_cast<const char*>(pointer);
  const auto next = all.upper_bound(byte);
  auto* entry = next == all.begin() ? nullptr : &*std::prev(next);
  return entry != nullptr && byte < entry->first + entry->second.mapped_bytes ? entry : nullptr;
}

bool is_uncomputed(const void* pointer) {
  const auto* entry = allocation_at(pointer);
  return entry != nullptr && entry->second.is_uncomputed;
}

// A full-size node has too many allocations to guard at every step.
bool is_guarded(const Allocation& allocation) { return allocation.gpu != kHost && !is_full_size(); }

void protect(int protection) {
  for (const auto& [start, allocation] : heap().allocations) {
    if (is_guarded(allocation)) {
      ::mprotect(const_cast<char*>(start), allocation.mapped_bytes, protection);
    }
  }
}

// The allocation ends as near to a page that is never readable as its alignment allows.
cudaError_t map_memory(void** pointer, size_t bytes, int gpu) {
  if (sticky_error() != cudaSuccess) {
    return remember(sticky_error());
  }
  const size_t aligned = (bytes + 255) / 256 * 256;
  const Allocation allocation{.mapped_bytes = (aligned + kPageBytes - 1) / kPageBytes * kPageBytes,
                              .gpu = gpu};
  auto* start = static_cast<char*>(::mmap(nullptr, allocation.mapped_bytes + kPageBytes, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (start == MAP_FAILED) {
    return remember(cudaErrorMemoryAllocation);
  }
  if (!is_guarded(allocation)) {
    ::mprotect(start, allocation.mapped_bytes, PROT_READ | PROT_WRITE);
  }
  heap().allocations[start] = allocation;
  *pointer = start + allocation.mapped_bytes - aligned;
  return cudaSuccess;
}

size_t free_device_bytes() {
  if (!is_full_size()) {
    return node().value("free_bytes", kToyDeviceBytes);
  }
  size_t free = memory_bytes(current_gpu()) - kContextBytes;
  for (const auto& [start, allocation] : heap().allocations) {
    free -= allocation.gpu == current_gpu() ? std::min(free, allocation.mapped_bytes) : 0;
  }
  return free;
}

bool skips_copy(void* to, const void* from, size_t bytes) {
  if (is_uncomputed(from)) {
    leave_uncomputed(to);
  }
  if (!is_too_large_for_host(static_cast<double>(bytes))) {
    return false;
  }
  auto* target = allocation_at(to);
  if (target == nullptr) {
    heap().uncomputed_pageable.insert(to);
    return true;
  }
  target->second.is_uncomputed = true;
  // The first upload from pageable memory may be a chain of pointers, which a kernel will follow.
  return allocation_at(from) != nullptr || std::exchange(target->second.was_uploaded, true);
}

}  // namespace

DeviceAccess::DeviceAccess() { protect(PROT_READ | PROT_WRITE); }
// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has already read the node file.
DeviceAccess::~DeviceAccess() { protect(PROT_NONE); }

int gpu_holding(const void* pointer) {
  const auto* entry = allocation_at(pointer);
  return entry != nullptr ? entry->second.gpu : kHost;
}

bool is_too_large_for_host(double host_steps) {
  return is_full_size() && host_steps > kMostHostSteps;
}

void leave_uncomputed(const void* output) {
  if (auto* entry = allocation_at(output)) {
    entry->second.is_uncomputed = true;
  }
}

bool is_only_timed(double host_steps, const void* output,
                   std::initializer_list<const void*> inputs) {
  const bool skipped = is_too_large_for_host(host_steps) || is_uncomputed(output) ||
                       std::ranges::any_of(inputs, is_uncomputed);
  if (skipped) {
    leave_uncomputed(output);
  }
  return skipped;
}

// A benchmark fills and checks its host buffers itself, which for a cluster's worth of GPUs is more
// than one machine can hold. So the linker sends three of the harness's functions here first (see
// --wrap in tests/CMakeLists.txt, which defines these names).
// NOLINTBEGIN(misc-use-internal-linkage): the linker must see them.
void real_host_fill(Bytes, const Pattern&, size_t, size_t) asm("__real_" HOST_FILL);
void wrapped_host_fill(Bytes, const Pattern&, size_t, size_t) asm("__wrap_" HOST_FILL);
Mismatches real_host_compare(Bytes, const Pattern&, Scan, size_t,
                             size_t) asm("__real_" HOST_COMPARE);
Mismatches wrapped_host_compare(Bytes, const Pattern&, Scan, size_t,
                                size_t) asm("__wrap_" HOST_COMPARE);
std::uint64_t real_free_host_bytes() asm("__real_" FREE_HOST_BYTES);
std::uint64_t wrapped_free_host_bytes() asm("__wrap_" FREE_HOST_BYTES);
// NOLINTEND(misc-use-internal-linkage)

void wrapped_host_fill(Bytes bytes, const Pattern& pattern, size_t begin, size_t end) {
  heap().uncomputed_pageable.erase(bytes.data());
  const bool is_pinned = allocation_at(bytes.data()) != nullptr;
  if (!is_pinned || !is_only_timed(static_cast<double>(bytes.size()), bytes.data())) {
    real_host_fill(bytes, pattern, begin, end);
  }
}

Mismatches wrapped_host_compare(Bytes bytes, const Pattern& pattern, Scan scan, size_t begin,
                                size_t end) {
  if (is_uncomputed(bytes.data()) || heap().uncomputed_pageable.erase(bytes.data()) > 0) {
    return {};
  }
  return real_host_compare(bytes, pattern, scan, begin, end);
}

std::uint64_t wrapped_free_host_bytes() {
  return is_full_size() ? kFullSizeHostBytes : real_free_host_bytes();
}

extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = free_device_bytes();
  *total = std::max(*free, memory_bytes(current_gpu()));
  return remember(sticky_error());
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  if (is_full_size() && bytes > free_device_bytes()) {
    return remember(cudaErrorMemoryAllocation);
  }
  return map_memory(pointer, bytes, current_gpu());
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return map_memory(pointer, bytes, kHost);
}

// It waits for the GPU first, and so for ever if a kernel has hung.
cudaError_t cudaFree(void* pointer) {
  finish_all_streams();
  const auto [start, allocation] = *allocation_at(pointer);
  ::munmap(const_cast<char*>(start), allocation.mapped_bytes + kPageBytes);
  heap().allocations.erase(start);
  return remember(sticky_error());
}

cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, {.step = [=] {
                   const DeviceAccess access;
                   std::memset(to, value, bytes);
                   return true;
                 }});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const bool is_pageable = allocation_at(to) == nullptr || allocation_at(from) == nullptr;
  Work work{.activity = Activity::copy,
            .time_us = copy_us({.from_gpu = gpu_holding(from),
                                .to_gpu = gpu_holding(to),
                                .bytes = static_cast<double>(bytes),
                                .is_pageable = is_pageable})};
  if (!skips_copy(to, from, bytes)) {
    work.step = [=] {
      const DeviceAccess access;
      std::memcpy(to, from, bytes);
      return true;
    };
  }
  const cudaError_t status = enqueue(stream, std::move(work));
  if (is_pageable) {
    finish_all_streams();
  }
  return status;
}

}  // extern "C"
}  // namespace fabricbench::emulated
