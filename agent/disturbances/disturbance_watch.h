// Watches a node during one task for anything besides the hardware that may slow it.
#pragma once

#include <vector>

#include "agent/disturbances/disturbances.h"
#include "agent/disturbances/tenants.h"
#include "agent/workers/local_rank.h"

namespace fabricbench {

class DisturbanceWatch {
 public:
  // To be made just before the workers start. The arguments must outlast it.
  DisturbanceWatch(const AgentOptions& options, const pb::Inventory& inventory, Tenants& tenants,
                   const pb::TaskSpec& task, TimeSource& time);

  // To be called whenever the workers' messages have been read. Most calls do nothing.
  void observe(const std::vector<LocalRank>& ranks);
  // Gives each rank the disturbances that can have slowed it, once the workers are gone.
  void finish(std::vector<LocalRank>& ranks);

 private:
  void close_stretch(const std::vector<LocalRank>& ranks);
  Interference weigh_cpu(const LocalRank& local) const;
  Interference weigh_traffic(const LocalRank& local) const;
  bool uses_rdma() const;

  const pb::TaskSpec& task_;
  TimeSource& time_;
  bool is_custom_;
  // Absent for a task that gives way to tenants, and so has no reading beside one.
  std::optional<TenantLog> tenant_log_;
  CpuMeter cpu_;
  TrafficMeter traffic_;
  std::vector<Stretch> stretches_;
  Clock::time_point looked_at_ = time_.now();
  // That of the first rank at the last look.
  std::string phase_;
};

}  // namespace fabricbench
