// The seam between benchmarks and hardware. Every backend implements all of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "domain/collectives.h"
#include "kernels/harness/operations.h"
#include "kernels/harness/pattern.h"

namespace fabricbench {

// May be device memory, which only a Device can read.
using Bytes = std::span<std::byte>;

// Facts that a result depends on, such as the BLAS kernel or the network interface.
using Conditions = std::map<std::string, std::string>;

// Owns an allocation that is aligned to at least 256 bytes.
class Buffer {
 public:
  using Release = std::function<void(std::byte*)>;

  Buffer() = default;
  Buffer(void* data, size_t size, Release release)
      : data_(static_cast<std::byte*>(data), std::move(release)), size_(size) {}

  std::byte* data() const { return data_.get(); }
  Bytes bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<std::byte, Release> data_;
  size_t size_ = 0;
};

struct Mismatches {
  std::uint64_t count = 0;
  // Byte offsets of up to kMaxLocations of them.
  std::vector<std::uint64_t> offsets;

  static Mismatches unless(bool correct) {
    return correct ? Mismatches{} : Mismatches{.count = 1, .offsets = {0}};
  }

  void record(std::uint64_t offset) {
    if (++count <= kMaxLocations) {
      offsets.push_back(offset);
    }
  }

  // `other` was found in a buffer that starts at `base_offset`.
  void add(const Mismatches& other, std::uint64_t base_offset = 0) {
    count += other.count;
    for (const auto offset : other.offsets) {
      if (offsets.size() < kMaxLocations &&
          std::ranges::count(offsets, base_offset + offset) == 0) {
        offsets.push_back(base_offset + offset);
      }
    }
  }
};

class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

// One GEMM, ready to run by any of the library's algorithms for it.
class Gemm : public Interface {
 public:
  virtual size_t algorithm_count() const = 0;
  // Queues the product. Throws unsupported if the library turns the algorithm down.
  virtual void run(size_t algorithm) = 0;
};

// How one operand of a Matmul lies in memory, by rows. Distances are in elements.
struct MatrixLayout {
  std::int64_t row_stride = 0;
  // From one matrix of the batch to the next; 0 where all of them use the same.
  std::int64_t batch_stride = 0;
  // What is stored is the operand's transpose.
  bool transposed = false;

  auto operator<=>(const MatrixLayout&) const = default;
};

// For each of `batch` products, c (m x n) = scale x a (m x k) x b (k x n).
struct Matmul {
  Dtype dtype = Dtype::fp32;
  Dtype output = Dtype::fp32;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;
  std::int64_t batch = 1;
  float scale = 1;
  // The product is added to c.
  bool accumulate = false;
  // A power of two that divides the address of every matrix.
  std::uint32_t alignment_bytes = 256;

  auto operator<=>(const Matmul&) const = default;
};

// As Gemm, but the operands are given with each call.
class PreparedMatmul : public Interface {
 public:
  virtual size_t algorithm_count() const = 0;
  virtual void run(size_t algorithm, const void* a, const void* b, void* c) = 0;
};

enum class Memory : std::uint8_t { device, pinned_host, pageable_host };

struct PeerLink {
  // Loads and copies reach the peer without a stop in host memory.
  bool direct = false;
  bool nvlink = false;
  // The driver's ranking of the link; equal links have equal ranks.
  int performance_rank = 0;
};

// One GPU, or the cores and memory of one NUMA node. Work runs in the order given; a method that
// returns something waits for all of it, and the others may only queue it.
class Device : public Interface {
 public:
  virtual std::uint64_t free_bytes() = 0;
  virtual std::uint64_t last_level_cache_bytes() = 0;
  virtual Buffer allocate(size_t bytes, Memory memory) = 0;

  // These take device memory.
  virtual void fill(Bytes bytes, const Pattern& pattern) = 0;
  virtual Mismatches compare(Bytes bytes, const Pattern& pattern, Scan scan) = 0;
  virtual Mismatches compare_bits(Bytes actual, Bytes expected, unsigned element_bytes) = 0;
  virtual Mismatches compare_values(const Closeness& closeness) = 0;

  // These take memory of any kind, another device's included.
  virtual void copy(Bytes to, Bytes from) = 0;
  virtual void copy_both(Bytes to, Bytes from, Bytes other_to, Bytes other_from) = 0;

  virtual void stream(const StreamWork& work) = 0;
  // Takes `steps` dependent loads through `chain`, and updates the ChaseCursor in `cursor`.
  virtual void chase(Bytes chain, Bytes cursor, std::uint64_t steps) = 0;
  // Throws unsupported for a type or shape that the library cannot do here.
  virtual std::unique_ptr<PreparedMatmul> prepare_matmul(const Matmul& matmul) = 0;
  virtual std::unique_ptr<Gemm> prepare_gemm(const GemmWork& work);
  // The same product by our own plain code, stored as gemm_reference_dtype().
  virtual void reference_gemm(const GemmWork& work) = 0;
  virtual PeerLink connect(Device& peer) = 0;
  // A new descriptor by which a NIC's driver can map this device memory, for the caller to close.
  // The range must be whole pages. Nothing where the device or its driver has no dmabuf.
  virtual std::optional<int> export_dmabuf(Bytes /*bytes*/) { return std::nullopt; }

  virtual void synchronize() = 0;
  // How long the device takes over what `queue_work` gives it.
  virtual double time_us(const std::function<void()>& queue_work) = 0;
};

// Reads a small value out of device memory.
template <typename Value>
Value download(Device& device, Bytes from) {
  Value value{};
  device.copy(std::as_writable_bytes(std::span(&value, 1)), from.first(sizeof(Value)));
  device.synchronize();
  return value;
}

// Reductions are sums, and sendrecv sends to the next rank of a ring. As in NCCL, an operation is
// in place when the smaller buffer is this rank's part of the larger.
struct CollectiveCall {
  Collective collective = Collective::all_reduce;
  Dtype dtype = Dtype::fp32;
  // NCCL's count argument: for a collective that deals in shares, the elements in one share.
  size_t count = 0;
  Bytes send;
  Bytes receive;
  std::uint32_t root = 0;
};

// Every rank must make the same calls in the same order.
class Communicator : public Interface {
 public:
  // As the library sees them, which the worker checks against the task.
  virtual std::uint32_t rank() const = 0;
  virtual std::uint32_t size() const = 0;
  // Queues the call on the device. Throws unsupported, on all ranks alike, for a type or size that
  // the library lacks.
  virtual void run(const CollectiveCall& call) = 0;
  // Queues a copy of `bytes` on one rank into `bytes` on another. Only those two call it.
  virtual void transfer(Bytes bytes, std::uint32_t from, std::uint32_t to) = 0;
  // Queues an all-to-all of uneven shares: one of each for every rank, none of them empty.
  virtual void exchange(const std::vector<Bytes>& sends, const std::vector<Bytes>& receives) = 0;

  // A communicator of the ranks that give the same colour, in their order. Call its finish() before
  // this one's.
  virtual std::unique_ptr<Communicator> split(std::uint32_t colour) = 0;
  // As run(), after the work that the device has so far, but beside the work that it gets later.
  // It needs Launch.overlaps_collectives, and wait() before any other method.
  virtual void start(const CollectiveCall& call) = 0;
  // The device's later work comes after all calls that were started.
  virtual void wait() = 0;

  // The largest of each value over all ranks. Serves as a barrier too.
  virtual std::vector<double> maximum(std::vector<double> values) = 0;
  // Shuts down in good order. After a failure the process exits without it.
  virtual void finish() = 0;
};

}  // namespace fabricbench
