// What flows and traces would meet on a scenario's cables.
#pragma once

#include <map>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tools/simulate/wiring.h"

namespace fabricbench {

// A flow, with the labels that it sends on at once.
struct LabelledFlow {
  Flow flow;
  std::uint32_t label = 0;
  std::uint32_t labels = 1;
};

struct Carried {
  // 0 if nothing gets through, or nothing comes back.
  double gb_per_s = 0;
  // The share of its packets that are dropped below that rate.
  double drops = 0;
};

class CableModel {
 public:
  // The scenario must outlast it.
  explicit CableModel(const Scenario& scenario);

  // Decides which intermittent faults show in it.
  void start_round(int number);

  // For flows that run at once, without noise.
  std::vector<Carried> carry(std::span<const LabelledFlow> flows);
  // Some packet of the flow gets through, on whichever route.
  bool is_reachable(const Flow& flow) const;
  // As FlowResult.route has it.
  std::string trace(const Flow& flow, std::uint32_t label);
  // How long the busiest switch takes over the traces since the last call.
  double take_tracing_s();

  double host_gb_per_s(int node, int rail) const;
  double latency_us(const Flow& flow) const;
  std::mt19937_64& random() { return random_; }

 private:
  // What a part does to the traffic through it.
  struct Harm {
    double loss = 0;
    double drops = 0;

    void add(const Harm& other);
    bool is_fatal() const { return loss == 1 || drops == 1; }
  };

  Way way_of(const Flow& flow, std::uint64_t label) const;
  Harm harm_at_sender(const Flow& flow) const;
  Harm harm_of_crossing(const Crossing& crossing, int rail) const;
  Harm harm_of_switch(const SwitchPlace& place, int rail) const;
  Harm harm_on_way(const Flow& flow, const Way& way) const;
  bool is_answer_lost(const Flow& flow, const Way& way, size_t crossings) const;
  std::string answer_of(int plane, const SwitchPlace& place, const std::string& port_address);

  const Scenario& scenario_;
  Wiring wiring_;
  std::vector<const PlantedFault*> active_;
  std::uint64_t hash_seed_ = 0;
  // By Wiring::number_of().
  std::map<int, int> answers_by_switch_;
  std::mt19937_64 random_;
};

}  // namespace fabricbench
