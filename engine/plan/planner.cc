#include "engine/plan/planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "common/host_list.h"
#include "domain/device_name.h"
#include "domain/job/param_values.h"
#include "domain/job/steps.h"
#include "engine/analysis/nvlink.h"
#include "engine/analysis/retests.h"
#include "engine/plan/faulty_nodes.h"
#include "engine/plan/grown_sizes.h"
#include "engine/plan/probe_tasks.h"

namespace fabricbench {
namespace {

using NodeGroup = std::vector<const pb::Node*>;

// Allowed for each case beyond its sampling: allocation, tuning, checking, and a slow first call.
constexpr double kCaseAllowanceS = 30;

struct Obstacle {
  // skipped for a node that is out of order; unsupported for one that is not built for it.
  pb::TaskStatus status;
  std::string reason;
};

// What a measurement on the node occupies: agents may share a GPU or a host's cores.
std::vector<std::string> hardware_of(const pb::Node& node, pb::Backend backend) {
  if (backend == pb::BACKEND_CPU) {
    return {node.inventory().host_id()};
  }
  std::vector<std::string> uuids;
  for (const pb::Gpu& gpu : node.inventory().gpus()) {
    uuids.push_back(gpu.uuid());
  }
  return uuids;
}

// In the order in which they first appear. A node that NVLink joins to no other is its own domain.
std::vector<NodeGroup> by_nvlink_domain(const NodeGroup& nodes) {
  std::vector<NodeGroup> domains;
  std::map<std::string, size_t> places;
  for (const pb::Node* node : nodes) {
    const auto [place, is_new] =
        places.try_emplace(nvlink_domain(node->inventory()).value_or(node->name()), domains.size());
    (is_new ? domains.emplace_back() : domains[place->second]).push_back(node);
  }
  return domains;
}

// A ring then leaves each domain only once, and a scaling series fills one before the next.
NodeGroup in_order_of_nvlink_domain(const NodeGroup& nodes) {
  NodeGroup ordered;
  for (const NodeGroup& domain : by_nvlink_domain(nodes)) {
    ordered.insert(ordered.end(), domain.begin(), domain.end());
  }
  return ordered;
}

class StepPlanner {
 public:
  // `faulty` says why each node is to be left out.
  StepPlanner(const pb::Manifest& manifest, int step_index, FaultyNodes faulty = {})
      : manifest_(manifest),
        faulty_(std::move(faulty)),
        step_number_(step_index + 1),
        step_(manifest.job().steps(step_index)),
        benchmark_(*find_benchmark(manifest.catalog(), step_.benchmark())) {
    for (const pb::Node& node : manifest.nodes()) {
      ++agents_on_host_[node.inventory().host_id()];
    }
  }

  std::vector<pb::Task> next(const pb::Run& run) const {
    std::set<std::string> covered;
    std::map<pb::Backend, int> largest_group;
    for (const pb::Task& task : run.tasks()) {
      if (task.step() == step_number_) {
        covered.insert(task.nodes().begin(), task.nodes().end());
        int& largest = largest_group[task.backend()];
        largest = std::max(largest, task.ranks() > 0 ? task.nodes_size() : 0);
      }
    }
    std::vector<pb::Task> tasks;
    std::map<pb::Backend, NodeGroup> usable;
    for (const pb::Node& node : manifest_.nodes()) {
      const auto obstacle = node_obstacle(node);
      if (!obstacle) {
        usable[backend_of(node)].push_back(&node);
      } else if (!covered.contains(node.name()) && !is_left_out(*obstacle)) {
        tasks.push_back(refused_task({&node}, *obstacle));
      }
    }
    for (const auto& [backend, nodes] : usable) {
      if (benchmark_.probes_fabric() && !group_obstacle(nodes)) {
        std::ranges::move(next_probes(run, step_number_, backend, nodes),
                          std::back_inserter(tasks));
        continue;
      }
      for (const NodeGroup& group :
           next_groups(in_order_of_nvlink_domain(nodes), covered, largest_group[backend])) {
        const auto obstacle = group_obstacle(group);
        tasks.push_back(obstacle ? refused_task(group, *obstacle) : runnable_task(group));
      }
    }
    return tasks.empty() ? retests(run) : tasks;
  }

  std::vector<std::string> notes() const {
    std::map<std::string, std::vector<std::string>> nodes_by_reason;
    std::map<pb::Backend, NodeGroup> usable;
    for (const pb::Node& node : manifest_.nodes()) {
      const auto obstacle = node_obstacle(node);
      if (obstacle && is_left_out(*obstacle)) {
        nodes_by_reason[obstacle->reason].push_back(node.name());
      } else if (!obstacle) {
        usable[backend_of(node)].push_back(&node);
      }
    }
    for (const auto& [backend, nodes] : usable) {
      for (const pb::Node* node : nodes) {
        const bool alone = step_.placement() == pb::PLACEMENT_EACH_NODE || nodes.size() == 1;
        if (alone && is_group_left_out({node})) {
          nodes_by_reason[too_few()].push_back(node->name());
        }
      }
    }
    std::vector<std::string> notes;
    notes.reserve(nodes_by_reason.size());
    for (const auto& [reason, names] : nodes_by_reason) {
      notes.push_back(fmt::format("{}{} was left out on {}: {}",
                                  step_.has_backend() ? name_of(step_.backend()) + " " : "",
                                  step_.benchmark(), compress_host_list(names), reason));
    }
    return notes;
  }

 private:
  // A whole task is repeated, so that the slow part has the same neighbours at work as before.
  std::vector<pb::Task> retests(const pb::Run& run) const {
    std::map<std::string, std::uint32_t> first_tasks;
    for (const std::uint32_t id : tasks_to_retest(run, step_number_)) {
      first_tasks[run.tasks(static_cast<int>(id) - 1).nodes(0)] = id;
    }
    std::vector<pb::Task> tasks;
    NodeGroup usable;
    for (const pb::Node& node : manifest_.nodes()) {
      if (!first_tasks.contains(node.name())) {
        continue;
      }
      if (const auto obstacle = node_obstacle(node)) {
        tasks.push_back(refused_task({&node}, *obstacle));
      } else {
        usable.push_back(&node);
      }
    }
    for (const NodeGroup& group : nodes_that_can_run_together(usable, {})) {
      tasks.push_back(runnable_task(group));
    }
    for (pb::Task& task : tasks) {
      task.set_retest_of(first_tasks.at(task.nodes(0)));
    }
    return tasks;
  }

  const char* too_few() const {
    return benchmark_.probes_fabric() ? "a fabric needs two nodes or more"
                                      : "a collective needs two ranks or more";
  }

  bool is_left_out(const Obstacle& obstacle) const {
    return step_.optional() && obstacle.status == pb::TASK_STATUS_UNSUPPORTED;
  }

  bool is_group_left_out(const NodeGroup& group) const {
    return step_.optional() && has_one_rank(group);
  }

  bool has_one_rank(const NodeGroup& group) const {
    return group.size() == 1 && benchmark_.scope() == pb::SCOPE_COLLECTIVE &&
           !benchmark_.runs_alone() && (benchmark_.probes_fabric() || ranks_of(group).size() < 2);
  }

  pb::Backend backend_of(const pb::Node& node) const { return backend_for(step_, node); }

  std::optional<Obstacle> node_obstacle(const pb::Node& node) const {
    const auto out_of_order = [](const std::string& reason) {
      return Obstacle{pb::TASK_STATUS_SKIPPED, reason};
    };
    const auto lacking = [](const std::string& reason) {
      return Obstacle{pb::TASK_STATUS_UNSUPPORTED, reason};
    };
    const pb::Inventory& inventory = node.inventory();
    if (const auto reason = lookup(faulty_, node.name())) {
      return out_of_order(*reason);
    }
    if (node.unreachable()) {
      return out_of_order("its agent's host is unreachable");
    }
    if (node.state() == pb::NODE_STATE_OFFLINE) {
      return out_of_order(node.has_inventory() ? "its agent is not connected"
                                               : "no agent of that name has connected");
    }
    if (node.has_out_of_order()) {
      return out_of_order(node.out_of_order());
    }
    const pb::Backend backend = backend_of(node);
    const auto gpus = static_cast<std::uint32_t>(inventory.gpus_size());
    if (const auto problem = lookup(inventory.backend_problems(), name_of(backend))) {
      return out_of_order(
          fmt::format("its {} backend cannot be used: {}", name_of(backend), *problem));
    }
    if (gpus < manifest_.job().gpus_per_node()) {
      return out_of_order(
          fmt::format("it has {} of {} GPUs", gpus, manifest_.job().gpus_per_node()));
    }
    const std::uint32_t needed = std::max(
        {1U, benchmark_.minimum_gpus(), variant_for(step_, backend).controls().ranks_per_node()});
    if (backend == pb::BACKEND_CUDA && gpus < needed) {
      return lacking(gpus == 0 ? "it needs a GPU"
                               : fmt::format("it needs {} GPUs in a node", needed));
    }
    if (step_.placement() == pb::PLACEMENT_EACH_NVLINK_DOMAIN &&
        (backend != pb::BACKEND_CUDA || !nvlink_domain(inventory))) {
      return lacking("it needs NVLink between nodes");
    }
    if (benchmark_.custom()) {
      const auto own = std::ranges::find(inventory.custom_benchmarks(), benchmark_.name(),
                                         &pb::BenchmarkSpec::name);
      if (own == inventory.custom_benchmarks().end()) {
        return lacking("its agent has not registered this benchmark");
      }
      if (own->SerializeAsString() != benchmark_.SerializeAsString()) {
        return out_of_order("its agent declares this benchmark otherwise than the others do");
      }
    }
    if (benchmark_.needs_storage() && !inventory.storage_allowed()) {
      return lacking("the agent was started without --storage-dir");
    }
    return std::nullopt;
  }

  std::optional<Obstacle> group_obstacle(const NodeGroup& group) const {
    if (has_one_rank(group)) {
      return Obstacle{pb::TASK_STATUS_UNSUPPORTED, too_few()};
    }
    std::map<std::string, const pb::Node*> owners;
    for (const pb::Node* node :
         backend_of(*group.front()) == pb::BACKEND_CUDA ? group : NodeGroup{}) {
      for (const std::string& uuid : hardware_of(*node, pb::BACKEND_CUDA)) {
        const pb::Node* owner = owners.emplace(uuid, node).first->second;
        if (owner != node && !(owner->inventory().shares_gpu() && node->inventory().shares_gpu())) {
          return Obstacle{
              pb::TASK_STATUS_SKIPPED,
              fmt::format(
                  "{} and {} have the same GPU; start both agents with --share-gpu to allow that",
                  owner->name(), node->name())};
        }
      }
    }
    return std::nullopt;
  }

  // `nodes` share a backend.
  std::vector<NodeGroup> next_groups(const NodeGroup& nodes, const std::set<std::string>& covered,
                                     size_t largest_done) const {
    if (step_.placement() == pb::PLACEMENT_EACH_NODE) {
      return nodes_that_can_run_together(nodes, covered);
    }
    if (step_.placement() == pb::PLACEMENT_EACH_NVLINK_DOMAIN) {
      std::vector<NodeGroup> domains = by_nvlink_domain(nodes);
      std::erase_if(domains, [&](const NodeGroup& domain) {
        return std::ranges::any_of(
            domain, [&](const pb::Node* node) { return covered.contains(node->name()); });
      });
      return domains;
    }
    if (step_.placement() != pb::PLACEMENT_SCALING || nodes.size() == 1) {
      const bool done = largest_done > 0 || std::ranges::any_of(nodes, [&](const pb::Node* node) {
                          return covered.contains(node->name());
                        });
      return done || is_group_left_out(nodes) ? std::vector<NodeGroup>{}
                                              : std::vector<NodeGroup>{nodes};
    }
    size_t count = has_one_rank({nodes.front()}) ? 2 : 1;
    while (count <= largest_done) {
      count *= 2;
    }
    const NodeGroup group(
        nodes.begin(), nodes.begin() + static_cast<std::ptrdiff_t>(std::min(count, nodes.size())));
    // Every larger group has the same obstacle, so one refusal on all the nodes ends the series.
    const bool refused = group_obstacle(group).has_value();
    if (largest_done >= nodes.size() || (refused && covered.contains(nodes.back()->name()))) {
      return {};
    }
    return std::vector<NodeGroup>{refused ? nodes : group};
  }

  // Agents that share hardware take turns, or each would measure the others' load.
  std::vector<NodeGroup> nodes_that_can_run_together(const NodeGroup& nodes,
                                                     const std::set<std::string>& covered) const {
    std::vector<NodeGroup> groups;
    std::set<std::string> occupied;
    for (const pb::Node* node : nodes) {
      const auto hardware = hardware_of(*node, backend_of(*node));
      if (!covered.contains(node->name()) && !is_group_left_out({node}) &&
          std::ranges::none_of(hardware,
                               [&](const auto& part) { return occupied.contains(part); })) {
        occupied.insert(hardware.begin(), hardware.end());
        groups.push_back({node});
      }
    }
    return groups;
  }

  std::vector<pb::Rank> ranks_of(const NodeGroup& group) const {
    const pb::Backend backend = backend_of(*group.front());
    const pb::Controls& controls = variant_for(step_, backend).controls();
    std::vector<pb::Rank> ranks;
    for (const pb::Node* node : group) {
      const auto add = [&](const std::string& device) -> pb::Rank& {
        pb::Rank& rank = ranks.emplace_back();
        rank.set_rank(static_cast<std::uint32_t>(ranks.size() - 1));
        rank.set_node(node->name());
        rank.set_device(device);
        return rank;
      };
      const pb::Inventory& inventory = node->inventory();
      if (benchmark_.scope() == pb::SCOPE_NODE) {
        add("host");
      } else if (backend == pb::BACKEND_CUDA) {
        const int count = controls.has_ranks_per_node()
                              ? static_cast<int>(controls.ranks_per_node())
                              : inventory.gpus_size();
        for (int i = 0; i < count; ++i) {
          add(device_name(inventory.gpus(i))).set_gpu_uuid(inventory.gpus(i).uuid());
        }
      } else if (benchmark_.scope() == pb::SCOPE_DEVICE) {
        for (const pb::NumaNode& numa : inventory.cpu().numa_nodes()) {
          add(fmt::format("numa{}", numa.index()));
        }
      } else {
        const std::uint32_t by_default = group.size() == 1 && !benchmark_.runs_alone() ? 2 : 1;
        for (std::uint32_t i = 0;
             i < (controls.has_ranks_per_node() ? controls.ranks_per_node() : by_default); ++i) {
          add("host");
        }
      }
    }
    return ranks;
  }

  double default_timeout_s(const pb::Variant& variant, const pb::Node& node) const {
    // A node-scope benchmark measures every pair of GPUs, one after another.
    const double gpus = std::max(1, node.inventory().gpus_size());
    const double unless_node_scope = benchmark_.ranks_take_turns() ? gpus : 1;
    const double turns = benchmark_.scope() == pb::SCOPE_NODE ? gpus * gpus : unless_node_scope;
    const pb::Controls& controls = variant.controls();
    double seconds = controls.start_timeout_s();
    for (const pb::Case& one : expand_cases(variant)) {
      seconds += kCaseAllowanceS +
                 (turns * std::max<double>(3 * controls.budget_s(), controls.iterations()));
      for (const auto& [key, value] : one.params()) {
        seconds += key.ends_with("_s") ? 1.25 * value.number() : 0;
      }
    }
    return std::min(seconds, 365 * 86400.0);
  }

  pb::Task task_on(const NodeGroup& group) const {
    pb::Task task;
    task.set_step(step_number_);
    task.set_benchmark(step_.benchmark());
    task.set_backend(backend_of(*group.front()));
    for (const pb::Node* node : group) {
      task.add_nodes(node->name());
    }
    return task;
  }

  pb::Task refused_task(const NodeGroup& group, const Obstacle& obstacle) const {
    pb::Task task = task_on(group);
    task.set_status(obstacle.status);
    task.set_reason(obstacle.reason);
    return task;
  }

  pb::Task runnable_task(const NodeGroup& group) const {
    pb::Task task = task_on(group);
    for (pb::Rank& rank : ranks_of(group)) {
      *task.add_rank_details() = std::move(rank);
    }
    task.set_ranks(task.rank_details_size());
    const pb::Variant& variant = variant_for(step_, task.backend());
    *task.mutable_controls() = variant.controls();
    if (!task.controls().has_timeout_s()) {
      task.mutable_controls()->set_timeout_s(default_timeout_s(variant, *group.front()));
    }
    for (const pb::Node* node : group) {
      const pb::Inventory& inventory = node->inventory();
      task.set_shared_device(task.shared_device() ||
                             (task.backend() == pb::BACKEND_CUDA && inventory.shares_gpu()));
      task.set_shared_host(task.shared_host() || agents_on_host_.at(inventory.host_id()) > 1);
    }
    return task;
  }

  const pb::Manifest& manifest_;
  FaultyNodes faulty_;
  std::uint32_t step_number_;
  const pb::Step& step_;
  const pb::BenchmarkSpec& benchmark_;
  std::map<std::string, int> agents_on_host_;
};

}  // namespace

std::vector<pb::Task> next_round(const pb::Run& run) {
  const pb::Task& last = run.tasks().empty() ? pb::Task::default_instance() : *run.tasks().rbegin();
  for (int step = std::max(0, static_cast<int>(last.step()) - 1);
       step < run.manifest().job().steps_size(); ++step) {
    std::vector<pb::Task> tasks =
        StepPlanner(run.manifest(), step, faulty_nodes(run, step + 1)).next(run);
    std::uint32_t id = last.id();
    for (pb::Task& task : tasks) {
      task.set_id(++id);
      task.set_round(last.round() + 1);
    }
    if (!tasks.empty()) {
      return tasks;
    }
  }
  return {};
}

std::vector<std::string> not_applicable(const pb::Manifest& manifest) {
  std::vector<std::string> notes;
  for (int step = 0; step < manifest.job().steps_size(); ++step) {
    for (std::string& note : StepPlanner(manifest, step).notes()) {
      if (std::ranges::count(notes, note) == 0) {
        notes.push_back(std::move(note));
      }
    }
  }
  return notes;
}

pb::Run plan_whole_run(pb::Run run) {
  const auto notes = not_applicable(run.manifest());
  run.mutable_notes()->Add(notes.begin(), notes.end());
  for (auto tasks = next_round(run); !tasks.empty(); tasks = next_round(run)) {
    run.mutable_tasks()->Add(tasks.begin(), tasks.end());
    run.set_rounds(tasks.front().round());
  }
  return run;
}

pb::TaskSpec task_spec(const pb::Manifest& manifest, const pb::Task& task) {
  const pb::BenchmarkSpec& benchmark = *find_benchmark(manifest.catalog(), task.benchmark());
  const pb::Step& step = manifest.job().steps(static_cast<int>(task.step()) - 1);
  pb::TaskSpec spec;
  spec.set_benchmark(task.benchmark());
  spec.set_scope(benchmark.scope());
  spec.set_backend(task.backend());
  for (pb::Case& one : expand_cases(variant_for(step, task.backend()))) {
    if (!benchmark.custom()) {
      grow_size_with_ranks(manifest, task, *one.mutable_params());
    }
    *spec.add_cases() = std::move(one);
  }
  *spec.mutable_controls() = task.controls();
  spec.set_seed(manifest.job().seed());
  *spec.mutable_ranks() = task.rank_details();
  spec.set_yield_to_tenants(manifest.job().yield_to_tenants());
  spec.set_ranks_cooperate(benchmark.scope() == pb::SCOPE_COLLECTIVE || benchmark.spans_nodes() ||
                           benchmark.ranks_take_turns());
  spec.set_needs_storage(benchmark.needs_storage());

  if (benchmark.probes_fabric()) {
    spec.set_gate_patience_s(gate_patience_s(task.controls()));
  }
  return spec;
}

}  // namespace fabricbench
