// A CPU worker for clusters of full-size emulated GPU nodes. They all share one real CPU, whose
// changing load would decide how they compare. This one does no large work, and gives fixed rates.
#include <chrono>
#include <cstring>
#include <thread>

#include "common/error.h"
#include "common/units.h"
#include "kernels/harness/host_memory.h"
#include "kernels/worker/affinity.h"
#include "kernels/worker/worker.h"

namespace fabricbench {
namespace {

// Of the order of one socket of a GPU server.
constexpr double kHostTflops = 2;
constexpr double kHostGbPerS = 200;

class TimedMatmul final : public PreparedMatmul {
 public:
  TimedMatmul(const Matmul& matmul, double& clock_us)
      : call_us_(2 * static_cast<double>(matmul.batch * matmul.m * matmul.n * matmul.k) /
                 kHostTflops / 1e6),
        clock_us_(clock_us) {}

  size_t algorithm_count() const override { return 1; }
  void run(size_t /*algorithm*/, const void* /*a*/, const void* /*b*/, void* /*c*/) override {
    clock_us_ += call_us_;
  }

 private:
  double call_us_;
  double& clock_us_;
};

// Of all data, it keeps only the checksum of a read, which the benchmark adds up itself.
class TimedHost final : public Device {
 public:
  std::uint64_t free_bytes() override { return 512 * kGiB; }
  std::uint64_t last_level_cache_bytes() override { return 64 * kMiB; }
  Buffer allocate(size_t bytes, Memory /*memory*/) override { return allocate_host(bytes); }

  void fill(Bytes bytes, const Pattern& pattern) override {
    if (is_checksum(bytes)) {
      host_fill(bytes, pattern);
    }
  }
  void copy(Bytes to, Bytes from) override {
    if (is_checksum(from)) {
      std::memcpy(to.data(), from.data(), from.size());
    }
  }
  void stream(const StreamWork& work) override {
    if (work.kind == StreamKind::read) {
      *static_cast<std::uint64_t*>(work.output) +=
          work.passes * sequence_sum(work.seed, work.bytes / 8);
    }
    clock_us_ += static_cast<double>(work.bytes * work.passes) / kHostGbPerS / 1e3;
  }
  std::unique_ptr<PreparedMatmul> prepare_matmul(const Matmul& matmul) override {
    return std::make_unique<TimedMatmul>(matmul, clock_us_);
  }
  double time_us(const std::function<void()>& queue_work) override {
    clock_us_ = 0;
    queue_work();
    // Or a timed loop would take a million samples.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return clock_us_;
  }

  Mismatches compare(Bytes, const Pattern&, Scan) override { return {}; }
  Mismatches compare_bits(Bytes, Bytes, unsigned) override { return {}; }
  Mismatches compare_values(const Closeness&) override { return {}; }
  void reference_gemm(const GemmWork&) override {}
  void synchronize() override {}

  void copy_both(Bytes, Bytes, Bytes, Bytes) override { refuse(); }
  void chase(Bytes, Bytes, std::uint64_t) override { refuse(); }
  PeerLink connect(Device&) override { refuse(); }

  [[noreturn]] static void refuse() {
    fail(ErrorKind::unsupported, "the timed host runs only GEMM and memory bandwidth");
  }

 private:
  static bool is_checksum(Bytes bytes) {
    return bytes.size() == kChecksumWords * sizeof(std::uint64_t);
  }

  double clock_us_ = 0;
};

class TimedHostBackend final : public Backend {
 public:
  pb::Inventory describe() override {
    pb::Inventory inventory;
    *inventory.mutable_cpu() = describe_cores();
    return inventory;
  }

  std::vector<std::unique_ptr<Device>> open(const pb::Launch&) override {
    std::vector<std::unique_ptr<Device>> devices;
    devices.push_back(std::make_unique<TimedHost>());
    return devices;
  }

  std::unique_ptr<Communicator> join(const pb::Launch&, Device&, const Rendezvous&) override {
    TimedHost::refuse();
  }

  Conditions conditions() override { return {}; }
};

}  // namespace
}  // namespace fabricbench

int main() {
  fabricbench::TimedHostBackend backend;
  return fabricbench::run_worker(backend);
}
