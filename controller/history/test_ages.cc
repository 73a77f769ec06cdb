#include "controller/history/test_ages.h"

#include <algorithm>

#include "common/host_list.h"

namespace fabricbench {
namespace {

// Uplinks are kept apart from the nodes that probes have tested.
constexpr const char* kUplinks = "uplinks";

// The nodes whose tasks were left out as not applicable are not waiting for a test.
std::map<std::string, std::set<std::string>> awaited_parts(const pb::Run& run) {
  std::map<std::string, std::set<std::string>> awaited;
  const std::uint32_t last_step = run.tasks().empty() ? 0 : run.tasks().rbegin()->step();
  for (const pb::Task& task : run.tasks()) {
    awaited[task.benchmark()].insert(task.nodes().begin(), task.nodes().end());
  }
  const bool was_cut_short = std::ranges::any_of(run.unmeasured(), [](const std::string& line) {
    return line.starts_with("the time budget");
  });
  for (int step = std::max(0, static_cast<int>(last_step) - 1);
       was_cut_short && step < run.manifest().job().steps_size(); ++step) {
    for (const pb::Node& node : run.manifest().nodes()) {
      awaited[run.manifest().job().steps(step).benchmark()].insert(node.name());
    }
  }
  for (const pb::Fabric& fabric : run.fabrics()) {
    awaited[kUplinks].insert(fabric.coverage().uncrossed_uplinks().begin(),
                             fabric.coverage().uncrossed_uplinks().end());
  }
  return awaited;
}

}  // namespace

TestedParts tested_parts(const pb::Run& run) {
  TestedParts tested;
  for (const pb::Task& task : run.tasks()) {
    if (task.status() == pb::TASK_STATUS_OK) {
      tested[task.benchmark()].insert(task.nodes().begin(), task.nodes().end());
    }
  }
  for (const pb::Fabric& fabric : run.fabrics()) {
    tested[kUplinks].insert(fabric.coverage().crossed_uplinks().begin(),
                            fabric.coverage().crossed_uplinks().end());
  }
  return tested;
}

void put_oldest_first(pb::Run& run, const StoreReader& store) {
  pb::Manifest& manifest = *run.mutable_manifest();
  // A sum, so that a node which is always busy counts the same for every step.
  std::map<std::string, std::int64_t> summed_unix_s;
  for (const pb::Step& step : manifest.job().steps()) {
    const auto times = store.last_tested_unix_ms(step.benchmark());
    std::int64_t& sum = summed_unix_s[step.benchmark()] = 0;
    for (const pb::Node& node : manifest.nodes()) {
      sum += lookup(times, node.name()).value_or(0) / 1000;
    }
  }
  auto& steps = *manifest.mutable_job()->mutable_steps();
  std::stable_sort(steps.pointer_begin(), steps.pointer_end(),
                   [&](const pb::Step* a, const pb::Step* b) {
                     return summed_unix_s.at(a->benchmark()) < summed_unix_s.at(b->benchmark());
                   });

  std::multimap<std::int64_t, std::string> uplinks;
  for (const auto& [name, unix_ms] : store.last_tested_unix_ms(kUplinks)) {
    uplinks.emplace(unix_ms, name);
  }
  for (const auto& [unix_ms, name] : uplinks) {
    manifest.add_uplinks_by_age(name);
  }
}

void list_untested(pb::Run& run, const TestedParts& tested, const StoreReader& store) {
  // Parts that were last tested in one run are one entry. 0 stands for never.
  std::map<std::pair<std::int64_t, std::string>, std::vector<std::string>> parts_by_time;
  for (const auto& [benchmark, parts] : awaited_parts(run)) {
    const auto times = store.last_tested_unix_ms(benchmark);
    const auto done = tested.find(benchmark);
    for (const std::string& part : parts) {
      if (done == tested.end() || !done->second.contains(part)) {
        parts_by_time[{lookup(times, part).value_or(0), benchmark}].push_back(part);
      }
    }
  }
  for (const auto& [key, parts] : parts_by_time) {
    const bool are_uplinks = key.second == kUplinks;
    for (const std::string& name : are_uplinks ? parts : std::vector{compress_host_list(parts)}) {
      pb::Untested& entry = *run.add_untested();
      entry.set_part(name);
      entry.set_benchmark(are_uplinks ? "fabric_probe" : key.second);
      if (key.first != 0) {
        entry.set_last_tested_unix_ms(key.first);
      }
    }
  }
}

}  // namespace fabricbench
