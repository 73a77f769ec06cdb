#include "engine/import/imported_run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/error.h"
#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"
#include "common/version.h"
#include "domain/collectives.h"
#include "domain/device_name.h"
#include "domain/params.h"
#include "domain/result_keys.h"
#include "domain/topology/absent_nodes.h"
#include "domain/topology/topology.h"
#include "engine/analysis/analysis.h"
#include "engine/analysis/findings.h"
#include "engine/fabric/standards.h"
#include "engine/import/logged_benchmarks.h"

namespace fabricbench {
namespace {

// All pairs of 200 nodes, with 30 rows each.
constexpr size_t kMaxImportWeight = 1'500'000;
// With fewer, a difference is more likely one of settings, which a log does not show.
constexpr size_t kFewestPeerNodes = 3;
// Latency rules a smaller size, and it differs too much between healthy nodes to be compared.
constexpr auto kSmallestComparedBytes = static_cast<std::int64_t>(64 * kMiB);
// A log of nccl-tests or rccl-tests comes from GPUs, and this is the backend that describes them.
constexpr pb::Backend kLoggedBackend = pb::BACKEND_CUDA;
constexpr size_t kLongestHostName = 253;

std::string node_name_of(const pb::LoggedRank& rank) {
  return rank.host().empty() ? "unnamed" : printable(rank.host().substr(0, kLongestHostName));
}

// All collectives of nccl-tests have the same columns. One that we lack is declared like the
// plainest of ours.
pb::BenchmarkSpec declare_logged_collective(const std::string& name, const pb::Catalog& catalog) {
  if (const pb::BenchmarkSpec* own = find_benchmark(catalog, name)) {
    return *own;
  }
  pb::BenchmarkSpec borrowed = *find_benchmark(catalog, traits_of(Collective::sendrecv).name);
  borrowed.set_name(name);
  return borrowed;
}

// "22807" is 2.28.7.
std::string format_nccl_version(const std::string& code) {
  const auto number = to_count(code);
  return number ? fmt::format("{}.{}.{}", *number / 10000, *number / 100 % 100, *number % 100)
                : code;
}

void require_sound(const pb::LoggedRun& logged) {
  const bool known = logged.benchmark() == "unknown" ||
                     find_suite_benchmark(logged.benchmark()) != nullptr ||
                     std::ranges::count(logged_collectives(), logged.benchmark()) > 0;
  const bool finite = std::ranges::all_of(logged.points(), [](const pb::Point& point) {
    return std::all_of(point.metrics().begin(), point.metrics().end(),
                       [](const auto& metric) { return std::isfinite(metric.second); });
  });
  if (!known || !finite || logged.status() == pb::TASK_STATUS_UNSPECIFIED ||
      !pb::TaskStatus_IsValid(logged.status())) {
    fail(ErrorKind::bad_input, "{} has an unknown collective, no status or an impossible figure",
         printable(logged.source()));
  }
}

class RunBuilder {
 public:
  RunBuilder(pb::Run& run, const pb::Catalog& catalog) : run_(run), catalog_(catalog) {}

  void add(const pb::LoggedRun& logged) {
    require_sound(logged);
    pb::Task& task = *run_.add_tasks();
    task.set_id(run_.tasks_size());
    task.set_round(1);
    task.set_benchmark(logged.benchmark());
    task.set_backend(kLoggedBackend);
    task.set_source(printable(logged.source()));
    task.set_status(logged.status());
    if (logged.status() != pb::TASK_STATUS_OK) {
      task.set_reason(fmt::format("{} ({})", printable(logged.reason()), task.source()));
    }
    if (logged.has_average_busbw_gb_per_s()) {
      task.set_average_busbw_gb_per_s(logged.average_busbw_gb_per_s());
    }
    for (const pb::Point& given : logged.points()) {
      pb::Point& point = *task.add_points();
      point.set_case_index(task.points_size() - 1);
      *point.mutable_params() = given.params();
      *point.mutable_metrics() = given.metrics();
      if (given.has_wrong()) {
        point.set_wrong(given.wrong());
      }
    }
    if (const pb::BenchmarkSpec* suite = find_suite_benchmark(logged.benchmark())) {
      complete_suite_task(logged, *suite, task);
      return;
    }
    add_ranks(logged, task);
    task.set_step(step_for(task));
    report_checks(logged, task);
  }

  void finish() {
    for (auto& [name, node] : nodes_) {
      *run_.mutable_manifest()->add_nodes() = std::move(node);
    }
    for (pb::Task& task : *run_.mutable_tasks()) {
      const pb::Point* largest = largest_point(task);
      const bool has_peers = largest != nullptr && task.status() == pb::TASK_STATUS_OK &&
                             nodes_by_step_[task.step()].size() >= kFewestPeerNodes &&
                             size_bytes_of(largest->params()) >= kSmallestComparedBytes;
      for (pb::Point& point : *task.mutable_points()) {
        if (!has_peers || &point != largest) {
          point.set_peer_group("");
        }
      }
    }
    if (!suite_steps_.empty() && run_.manifest().job().strict()) {
      run_.add_unmeasured(
          "MLPerf and SPEC CPU results have no reference, which a strict run needs");
    }
    if (!unchecked_.empty()) {
      run_.add_unmeasured(fmt::format("{} did not check the data: {}",
                                      count_of(unchecked_.size(), "run"),
                                      join_some(unchecked_, ", ", 4)));
    }
  }

 private:
  // The system under test takes the place of a node.
  void complete_suite_task(const pb::LoggedRun& logged, const pb::BenchmarkSpec& suite,
                           pb::Task& task) {
    const std::string system =
        node_name_of(logged.ranks().empty() ? pb::LoggedRank() : logged.ranks(0));
    // MLPerf's files do not say what ran them.
    task.set_backend(suite.name() == kSpecCpu ? pb::BACKEND_CPU : pb::BACKEND_UNSPECIFIED);
    task.add_nodes(system);
    task.set_ranks(1);
    pb::Rank& rank = *task.add_rank_details();
    rank.set_node(system);
    rank.set_device(kHostDevice);
    pb::Node& node = nodes_[system];
    node.set_name(system);
    node.set_state(pb::NODE_STATE_OFFLINE);

    bool valid = !task.points().empty();
    for (int i = 0; i < task.points_size(); ++i) {
      pb::Point& point = *task.mutable_points(i);
      valid &= param_or_empty(point.params(), kValidParam).flag();
      for (const std::string& remark : logged.points(i).remarks()) {
        point.add_remarks(printable(remark));
      }
    }
    if (!valid && task.status() == pb::TASK_STATUS_OK) {
      fail(ErrorKind::bad_input, "{} is said to be ok, but has no valid result", task.source());
    }
    if (!valid && !task.points().empty()) {
      task.mutable_points(0)->add_remarks("NOT VALID: " + printable(logged.reason()));
    }

    // Repeats of one result share a step.
    pb::Manifest& manifest = *run_.mutable_manifest();
    const std::string kind = task.points().empty() ? "" : format_params(task.points(0).params());
    const auto [entry, is_new] =
        suite_steps_.try_emplace({suite.name(), system, kind}, manifest.job().steps_size() + 1);
    if (is_new) {
      pb::Step& step = *manifest.mutable_job()->add_steps();
      step.set_benchmark(suite.name());
      step.set_placement(pb::PLACEMENT_ALL_NODES);
    }
    task.set_step(entry->second);
    if (find_benchmark(manifest.catalog(), suite.name()) == nullptr) {
      *manifest.mutable_catalog()->add_benchmarks() = suite;
    }
  }

  void add_ranks(const pb::LoggedRun& logged, pb::Task& task) {
    std::set<std::tuple<std::string, std::uint32_t, std::string>> gpus;
    std::set<std::string> hosts;
    for (const pb::LoggedRank& given : logged.ranks()) {
      pb::Rank& rank = *task.add_rank_details();
      rank.set_rank(task.rank_details_size() - 1);
      rank.set_node(node_name_of(given));
      rank.set_device(gpu_name(given.device()));
      if (hosts.insert(rank.node()).second) {
        task.add_nodes(rank.node());
      }
      if (!gpus.emplace(rank.node(), given.device(), given.bus()).second) {
        task.set_shared_device(logged.status() != pb::TASK_STATUS_SKIPPED);
      }
    }
    task.set_ranks(task.rank_details_size());
    for (int i = 0; i < logged.ranks_size(); ++i) {
      pb::Inventory& inventory = describe_node(task.rank_details(i).node(), logged);
      if (hosts.size() == 1) {
        describe_gpu(logged.ranks(i), inventory);
      }
    }
  }

  pb::Inventory& describe_node(const std::string& name, const pb::LoggedRun& logged) {
    pb::Node& node = nodes_[name];
    pb::Inventory& inventory = *node.mutable_inventory();
    if (node.name().empty()) {
      node.set_name(name);
      node.set_state(pb::NODE_STATE_OFFLINE);
      inventory.set_backend(kLoggedBackend);
      // A log shows only the GPUs that it used, and none of the NICs.
      inventory.set_gpus_restricted(true);
      inventory.add_rails();
    }
    if (const auto code = lookup(logged.versions(), "nccl")) {
      (*inventory.mutable_versions())["nccl"] = format_nccl_version(printable(*code));
    }
    return inventory;
  }

  static void describe_gpu(const pb::LoggedRank& rank, pb::Inventory& inventory) {
    if (std::ranges::count(inventory.gpus(), rank.device(), &pb::Gpu::index) == 0) {
      pb::Gpu& gpu = *inventory.add_gpus();
      gpu.set_index(rank.device());
      gpu.set_model(printable(rank.model()));
    }
  }

  // Runs that may be compared share a step.
  std::uint32_t step_for(const pb::Task& task) {
    pb::Manifest& manifest = *run_.mutable_manifest();
    const auto [entry, is_new] = steps_.try_emplace(
        {task.benchmark(), task.nodes_size(), task.ranks()}, manifest.job().steps_size() + 1);
    if (is_new) {
      pb::Step& step = *manifest.mutable_job()->add_steps();
      step.set_benchmark(task.benchmark());
      step.set_placement(pb::PLACEMENT_ALL_NODES);
    }
    if (find_benchmark(manifest.catalog(), task.benchmark()) == nullptr) {
      *manifest.mutable_catalog()->add_benchmarks() =
          declare_logged_collective(task.benchmark(), catalog_);
    }
    nodes_by_step_[entry->second].insert(task.nodes().begin(), task.nodes().end());
    return entry->second;
  }

  void report_checks(const pb::LoggedRun& logged, const pb::Task& task) {
    if (logged.out_of_bounds() > 0 && std::ranges::none_of(task.points(), &pb::Point::wrong)) {
      *run_.add_findings() = make_finding(
          group_part(to_vector(task.nodes())),
          {.severity = pb::SEVERITY_FAIL,
           .summary = fmt::format("{} gave {} out of bounds ({})", task.benchmark(),
                                  count_of(logged.out_of_bounds(), "value"), task.source()),
           .action = "Do not use these nodes together. Run the node and fabric suites on them.",
           .task = task.id()});
    }
    const bool checked = std::ranges::any_of(task.points(), [](const pb::Point& point) {
      return point.has_wrong() || point.metrics().count(metric_key::kMaxError) > 0;
    });
    if (!checked && task.status() == pb::TASK_STATUS_OK) {
      unchecked_.push_back(task.source());
    }
  }

  pb::Run& run_;
  const pb::Catalog& catalog_;
  std::map<std::string, pb::Node, NaturalOrder> nodes_;
  std::map<std::tuple<std::string, int, std::uint32_t>, std::uint32_t> steps_;
  std::map<std::uint32_t, std::set<std::string>> nodes_by_step_;
  std::map<std::tuple<std::string, std::string, std::string>, std::uint32_t> suite_steps_;
  std::vector<std::string> unchecked_;
};

void list_nodes_without_logs(pb::Manifest& manifest) {
  std::vector<std::string> logged;
  logged.reserve(manifest.nodes_size());
  for (const pb::Node& node : manifest.nodes()) {
    logged.push_back(node.name());
  }
  for (const std::string& name : absent_nodes(manifest.topology(), logged)) {
    manifest.add_unconnected_nodes(name);
  }
}

}  // namespace

void require_within_import_limit(size_t weight) {
  if (weight > kMaxImportWeight) {
    fail(ErrorKind::bad_input, "an import may have {} ranks and results in all; divide it",
         kMaxImportWeight);
  }
}

pb::Run build_imported_run(const std::vector<pb::ImportPart>& parts, const pb::Topology& topology,
                           const pb::Catalog& catalog, std::int64_t submitted_unix_ms) {
  pb::Run run;
  run.set_name("import");
  run.set_origin(pb::ORIGIN_IMPORTED);
  run.set_state(pb::RUN_STATE_FINISHED);
  run.set_rounds(1);
  run.set_submitted_unix_ms(submitted_unix_ms);
  pb::Manifest& manifest = *run.mutable_manifest();
  manifest.set_version(build_version());
  manifest.set_commit(build_commit());
  if (!topology.format().empty()) {
    *manifest.mutable_topology() = topology;
  }
  RunBuilder builder(run, catalog);
  for (const pb::ImportPart& part : parts) {
    if (part.has_run()) {
      builder.add(part.run());
    } else if (part.has_name()) {
      run.set_name(join(words(printable(part.name().substr(0, 200))), " "));
    } else if (part.has_unreadable()) {
      run.add_unmeasured(printable(part.unreadable()));
    } else if (part.has_note()) {
      run.add_notes(printable(part.note()));
    } else if (part.has_topology()) {
      complete_topology(*manifest.mutable_topology() = part.topology());
    } else {
      manifest.mutable_job()->set_strict(part.strict());
    }
  }
  if (run.tasks().empty()) {
    fail(ErrorKind::bad_input, "the import holds no run");
  }
  builder.finish();
  // The controller's own topology does not say which nodes the logs were meant to cover.
  if (std::ranges::any_of(parts, &pb::ImportPart::has_topology)) {
    list_nodes_without_logs(manifest);
  }
  manifest.mutable_job()->set_name(run.name());
  analyze(run);
  return run;
}

}  // namespace fabricbench
