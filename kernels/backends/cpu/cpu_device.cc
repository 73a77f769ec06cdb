#include "kernels/backends/cpu/cpu_device.h"

#include <omp.h>

#include <cstring>

#include "common/error.h"
#include "kernels/backends/cpu/cpu_gemm.h"
#include "kernels/backends/cpu/cpu_stream.h"
#include "kernels/harness/host_memory.h"

namespace fabricbench {
namespace {

// Gives each thread one contiguous range of the elements, and adds up what they find.
Mismatches over_threads(size_t elements, const std::function<Mismatches(size_t, size_t)>& work) {
  std::vector<Mismatches> found(omp_get_max_threads());
#pragma omp parallel for schedule(static)
  for (size_t part = 0; part < found.size(); ++part) {
    found[part] = work(elements * part / found.size(), elements * (part + 1) / found.size());
  }
  Mismatches all;
  for (const Mismatches& part : found) {
    all.add(part);
  }
  return all;
}

// The elements from `begin` to `end` for which `correct(index)` is false.
template <typename Predicate>
Mismatches find_mismatches(size_t begin, size_t end, unsigned element_bytes, Predicate correct) {
  Mismatches found;
  for (size_t i = begin; i < end; ++i) {
    if (!correct(i)) {
      found.record(i * element_bytes);
    }
  }
  return found;
}

class CpuDevice final : public Device {
 public:
  CpuDevice(std::uint64_t cache_bytes, size_t sharing_ranks, const TimeSource& time)
      : cache_bytes_(cache_bytes), sharing_ranks_(sharing_ranks), time_(time) {}

  std::uint64_t free_bytes() override { return free_host_bytes() / sharing_ranks_; }
  std::uint64_t last_level_cache_bytes() override { return cache_bytes_; }
  Buffer allocate(size_t bytes, Memory /*memory*/) override { return allocate_host(bytes); }

  void fill(Bytes bytes, const Pattern& pattern) override {
    over_threads(bytes.size() / element_bytes(pattern.dtype), [&](size_t begin, size_t end) {
      host_fill(bytes, pattern, begin, end);
      return Mismatches{};
    });
  }

  Mismatches compare(Bytes bytes, const Pattern& pattern, Scan scan) override {
    return over_threads(bytes.size() / element_bytes(pattern.dtype), [&](size_t begin, size_t end) {
      return host_compare(bytes, pattern, scan, begin, end);
    });
  }

  Mismatches compare_bits(Bytes actual, Bytes expected, unsigned width) override {
    const auto same = [&](size_t begin, size_t count) {
      return std::memcmp(actual.data() + (begin * width), expected.data() + (begin * width),
                         count * width) == 0;
    };
    return over_threads(actual.size() / width, [&](size_t begin, size_t end) {
      return same(begin, end - begin)
                 ? Mismatches{}
                 : find_mismatches(begin, end, width, [&](size_t i) { return same(i, 1); });
    });
  }

  Mismatches compare_values(const Closeness& closeness) override {
    return over_threads(closeness.elements, [&](size_t begin, size_t end) {
      return find_mismatches(begin, end, element_bytes(closeness.actual_dtype),
                             [&](size_t i) { return closeness.holds_at(i); });
    });
  }

  void copy(Bytes to, Bytes from) override { std::memcpy(to.data(), from.data(), from.size()); }

  void copy_both(Bytes to, Bytes from, Bytes other_to, Bytes other_from) override {
    copy(to, from);
    copy(other_to, other_from);
  }

  void stream(const StreamWork& work) override { run_cpu_stream(work, work.bytes > cache_bytes_); }

  void chase(Bytes chain, Bytes cursor, std::uint64_t steps) override {
    const auto* links = reinterpret_cast<const std::uint64_t*>(chain.data());
    auto& state = *reinterpret_cast<ChaseCursor*>(cursor.data());
    std::uint64_t position = state.position;
    for (std::uint64_t step = 0; step < steps; ++step) {
      position = links[position];
    }
    state = {.position = position, .steps = state.steps + steps};
  }

  std::unique_ptr<PreparedMatmul> prepare_matmul(const Matmul& matmul) override {
    return prepare_openblas_matmul(matmul);
  }
  void reference_gemm(const GemmWork& work) override { run_cpu_reference_gemm(work); }
  PeerLink connect(Device& /*peer*/) override { return {.direct = true}; }
  void synchronize() override {}

  double time_us(const std::function<void()>& queue_work) override {
    const auto start = time_.now();
    queue_work();
    return time_.seconds_since(start) * 1e6;
  }

 private:
  std::uint64_t cache_bytes_;
  size_t sharing_ranks_;
  const TimeSource& time_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(std::uint64_t cache_bytes, size_t sharing_ranks,
                                        const TimeSource& time) {
  return std::make_unique<CpuDevice>(cache_bytes, sharing_ranks, time);
}

}  // namespace fabricbench
