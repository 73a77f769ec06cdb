#pragma once

#include <stop_token>
#include <thread>
#include <vector>

#include "agent/gpu_monitor.h"
#include "agent/kernel_log.h"
#include "agent/options.h"

namespace fabricbench {

// Records the given GPUs and the node's NICs, or only `only_nic`, from construction until finish().
class TelemetryRecorder {
 public:
  TelemetryRecorder(const AgentOptions& options, const pb::Inventory& inventory,
                    GpuMonitor& monitor, std::vector<pb::Gpu> gpus, const std::string& only_nic);

  // Leaves out parts of which nothing could be read.
  std::vector<pb::PartTelemetry> finish();

 private:
  void sample_until(const std::stop_token& stop);
  void add_part(const std::string& name, pb::PartKind kind);
  pb::HealthReading health(size_t part) const;
  void add_xids();

  const AgentOptions& options_;
  GpuMonitor& monitor_;
  std::vector<pb::Gpu> gpus_;
  std::vector<pb::Nic> nics_;
  // The GPUs in order, then the NICs, then any NVSwitch that reported an error.
  std::vector<pb::PartTelemetry> parts_;
  KernelLog kernel_log_;
  GpuMonitor::XidWatch take_xids_;
  std::jthread sampler_;
};

}  // namespace fabricbench
