#include "tools/simulate/simulator.h"

#include <fmt/format.h>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/units.h"
#include "common/version.h"
#include "domain/params.h"
#include "domain/result_keys.h"
#include "domain/topology/topology.h"
#include "engine/analysis/analysis.h"
#include "engine/plan/planner.h"
#include "tools/simulate/fabric_model.h"

namespace fabricbench {
namespace {

// Planning each of the N-1 rounds reads all probes so far, so more would take too long.
constexpr int kMaxExhaustiveProbes = 100'000;

void describe_node(const Scenario& scenario, int index, pb::Node& node) {
  node.set_name(Scenario::node_name(index));
  node.set_state(pb::NODE_STATE_READY);
  pb::Inventory& inventory = *node.mutable_inventory();
  inventory.set_host_id(node.name());
  inventory.set_network_id(node.name());
  inventory.set_backend(pb::BACKEND_CUDA);
  for (int rail = 0; rail < scenario.rails; ++rail) {
    pb::Gpu& gpu = *inventory.add_gpus();
    gpu.set_index(rail);
    gpu.set_uuid(fmt::format("{}/gpu{}", node.name(), rail));
    gpu.set_model("simulated");
    pb::Nic& nic = *inventory.add_nics();
    nic.set_name(Scenario::rail_name(rail));
    nic.set_kind("infiniband");
    nic.set_up(true);
    nic.set_speed_gbit_per_s(scenario.link_gbit_per_s);
    pb::Rail& entry = *inventory.add_rails();
    entry.set_interface(nic.name());
    entry.set_gpu(rail);
  }
}

pb::Topology disclosed_topology(const Scenario& scenario) {
  pb::Topology topology;
  topology.set_source(scenario.name);
  topology.set_format("yaml");
  topology.set_rail_optimised(scenario.rail_optimised);
  for (int level = 0; level <= scenario.top_level(); ++level) {
    for (int index = 0; index < scenario.switch_count(level); ++index) {
      pb::Switch& entry = *topology.add_switches();
      entry.set_name(scenario.switch_name({level, index}));
      if (scenario.topology == Disclosure::full) {
        entry.set_oversubscription(scenario.oversubscription);
      }
      const int first = index * scenario.nodes_per_switch(level);
      const int step = level == 0 ? 1 : scenario.nodes_per_switch(level - 1);
      for (int node = first; node < first + scenario.nodes_beneath({level, index}); node += step) {
        if (level == 0) {
          entry.add_nodes(Scenario::node_name(node));
        } else {
          entry.add_switches(scenario.switch_name({level - 1, node / step}));
        }
      }
    }
  }
  complete_topology(topology);
  return topology;
}

// Gives the new point's metrics.
auto& add_point(const char* direction, pb::Task& task) {
  pb::Point& point = *task.add_points();
  point.set_case_index(task.points_size() - 1);
  (*point.mutable_params())[param_key::kDirection] = text_value(direction);
  point.set_wrong(0);
  return *point.mutable_metrics();
}

void add_stream(FabricModel& model, const char* direction, const Flow& flow, double gb_per_s,
                pb::Task& task) {
  auto& metrics = add_point(direction, task);
  metrics[metric_key::kBandwidth] = gb_per_s;
  metrics[metric_key::kSenderHostBandwidth] = model.host_gb_per_s(flow.from, flow.rail);
  metrics[metric_key::kReceiverHostBandwidth] = model.host_gb_per_s(flow.to, flow.rail);
}

// Completes the task as its agents would.
void answer(FabricModel& model, const FlowReading& reading, pb::Task& task) {
  const bool hangs = reading.forward_gb_per_s == 0;
  task.set_status(hangs ? pb::TASK_STATUS_TIMEOUT : pb::TASK_STATUS_OK);
  for (pb::Rank& rank : *task.mutable_rank_details()) {
    rank.set_status(task.status());
    rank.set_elapsed_s(hangs ? task.controls().start_timeout_s() : 2 * task.controls().budget_s());
  }
  if (hangs) {
    task.set_reason("the start_timeout passed while connecting to the other rank");
    return;
  }
  add_point(probe_direction::kRoundTrip, task)[metric_key::kLatency] = reading.latency_us;
  const Flow flow = flow_of(task);
  add_stream(model, probe_direction::kForward, flow, reading.forward_gb_per_s, task);
  add_stream(model, probe_direction::kReverse, flow.reversed(), reading.reverse_gb_per_s, task);
}

}  // namespace

Flow flow_of(const pb::Task& task) {
  const auto number = [&](int end) {
    return static_cast<int>(to_integer(task.nodes(end).substr(1)).value_or(0)) - 1;
  };
  return {.from = number(0), .to = number(1), .rail = static_cast<int>(task.rail())};
}

Simulation simulate(const Scenario& scenario, const pb::Job& job, const pb::Catalog& catalog) {
  Simulation simulation;
  pb::Run& run = simulation.run;
  run.set_name(scenario.name);
  run.set_origin(pb::ORIGIN_SIMULATED);
  run.set_submitted_unix_ms(now_unix_ms());
  pb::Manifest& manifest = *run.mutable_manifest();
  *manifest.mutable_job() = job;
  manifest.mutable_job()->set_seed(scenario.seed);
  manifest.set_version(build_version());
  manifest.set_commit(build_commit());
  *manifest.mutable_catalog()->add_benchmarks() = *find_probe_benchmark(catalog);
  for (int node = 0; node < scenario.nodes; ++node) {
    describe_node(scenario, node, *manifest.add_nodes());
  }
  if (scenario.topology != Disclosure::none) {
    *manifest.mutable_topology() = disclosed_topology(scenario);
  }
  const auto all_pairs = std::int64_t{scenario.nodes} * (scenario.nodes - 1) / 2 * scenario.rails;
  if (job.steps(0).variants(0).controls().exhaustive() && all_pairs > kMaxExhaustiveProbes) {
    fail(ErrorKind::bad_input, "all pairs make {} probes, and a simulation may have {}", all_pairs,
         kMaxExhaustiveProbes);
  }

  FabricModel model(scenario);
  while (true) {
    const auto start = Clock::now();
    std::vector<pb::Task> round = next_round(run);
    if (round.empty()) {
      run.set_state(pb::RUN_STATE_FINISHED);
      analyze(run);
      simulation.thinking_s.push_back(seconds_since(start));
      return simulation;
    }
    simulation.thinking_s.push_back(seconds_since(start));
    std::vector<Flow> flows;
    std::ranges::transform(round, std::back_inserter(flows), flow_of);
    const std::vector<FlowReading> readings = model.measure(flows);
    run.set_rounds(round.front().round());
    for (size_t i = 0; i < round.size(); ++i) {
      answer(model, readings[i], round[i]);
      *run.add_tasks() = std::move(round[i]);
    }
  }
}

}  // namespace fabricbench
