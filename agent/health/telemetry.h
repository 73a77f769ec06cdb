#pragma once

#include <stop_token>
#include <thread>
#include <vector>

#include "agent/config/options.h"
#include "agent/health/gpu_monitor.h"
#include "agent/health/kernel_log.h"
#include "common/clock/time_source.h"

namespace fabricbench {

// Records the given GPUs and the ports of the node's rails, from construction until finish(). If
// `only_nic` is not empty, it names the one rail to record.
class TelemetryRecorder {
 public:
  TelemetryRecorder(const AgentOptions& options, const pb::Inventory& inventory,
                    GpuMonitor& monitor, std::vector<pb::Gpu> gpus, const std::string& only_nic,
                    TimeSource& time = real_time());

  // A part's gaps, from either end of the task, are all in its `after` reading.
  std::vector<pb::PartTelemetry> finish();

 private:
  void sample_until(const std::stop_token& stop, TimeSource& time);
  void add_part(const std::string& name, pb::PartKind kind);
  pb::HealthReading health(size_t part) const;
  void add_logged_xids();
  void add_xid_events(const GpuMonitor::XidReport& report);
  void note_xid_sources(const GpuMonitor::XidReport& report);

  const AgentOptions& options_;
  GpuMonitor& monitor_;
  std::vector<pb::Gpu> gpus_;
  // One that sysfs does not show has only its name.
  std::vector<pb::Nic> nics_;
  // The GPUs in order, then the NICs, then any NVSwitch that reported an error.
  std::vector<pb::PartTelemetry> parts_;
  KernelLog kernel_log_;
  GpuMonitor::XidWatch take_xids_;
  std::jthread sampler_;
};

}  // namespace fabricbench
