// What probes would measure on a scenario's fabric.
#pragma once

#include <random>
#include <span>

#include "tools/simulate/scenario.h"

namespace fabricbench {

struct Flow {
  int from = 0;
  int to = 0;
  int rail = 0;

  Flow reversed() const { return {.from = to, .to = from, .rail = rail}; }
};

struct FlowReading {
  // Both are 0 if the probe hangs.
  double forward_gb_per_s = 0;
  double reverse_gb_per_s = 0;
  double latency_us = 0;
};

// From 0 up to 1. The standard library's distributions differ between platforms, and a seed must
// mean one thing.
double uniform_share(std::mt19937_64& random);
// With the scenario's noise.
double noisy_reading(double value, const Scenario& scenario, std::mt19937_64& random);
// What a probe keeps of its rate: 1, unless it is one of the scenario's outliers.
double draw_luck(const Scenario& scenario, std::mt19937_64& random);

// For a scenario without cables.
class FabricModel {
 public:
  // The scenario must outlast it.
  explicit FabricModel(const Scenario& scenario);

  // One round: all flows run forward together, and then in reverse.
  std::vector<FlowReading> measure(std::span<const Flow> flows);
  // A copy between the GPU of that rail and its host, in the latest round.
  double host_gb_per_s(int node, int rail);

  // What a healthy flow within a leaf gives.
  double best_gb_per_s() const;
  bool crosses(const PlantedFault& fault, const Flow& flow) const;

 private:
  int meeting_level(const Flow& flow) const;
  double lone_gb_per_s(const Flow& flow) const;
  double capacity_gb_per_s(const SwitchPlace& place, int rail) const;
  void share_uplinks(std::span<const Flow> flows, std::vector<double>& rates);
  void share_link(double capacity, const std::vector<size_t>& users, std::vector<double>& rates);
  double uniform() { return uniform_share(random_); }
  double noisy(double value) { return noisy_reading(value, scenario_, random_); }

  const Scenario& scenario_;
  std::vector<const PlantedFault*> active_;
  std::mt19937_64 random_;
};

}  // namespace fabricbench
