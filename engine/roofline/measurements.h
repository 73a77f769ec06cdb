// What a run says of each kind of device. Every figure is a median over the devices of that kind,
// so that a faulty one does not set a ceiling.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "domain/params.h"

namespace fabricbench::sizing {

struct MeasuredGemm {
  std::string dtype;
  Shape shape;
  double tflops = 0;
};

struct MeasuredDevice {
  // A GPU's or a CPU's model.
  std::string name;
  bool is_gpu = false;
  std::vector<MeasuredGemm> gemms;
  // The best shape's, by type.
  std::map<std::string, double> burst_tflops;
  std::map<std::string, double> sustained_tflops;
  std::map<std::string, double> tflops_per_w;
  // The best operation's, at the largest size.
  std::optional<double> memory_gb_per_s;
  // That size was too small to rule out the caches.
  bool memory_may_be_cached = false;
  // One way, from pinned memory.
  std::optional<double> host_gb_per_s;
  // One rank's share of its node's best all-reduce between nodes.
  std::optional<double> network_gb_per_s;
  // The best all-reduce bus bandwidth among the GPUs of one node.
  std::optional<double> link_gb_per_s;
  std::optional<double> launch_us;
};

// GPUs first, the commonest first. Wrong results and shared GPUs are left out, and a slice of a
// GPU has a name of its own.
std::vector<MeasuredDevice> measured_devices(const pb::Run& run);

}  // namespace fabricbench::sizing
