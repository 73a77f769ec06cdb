#include "controller/history/run_index.h"

#include <algorithm>
#include <utility>

namespace fabricbench {

RunIndex::RunIndex(const pb::Run& run) : run_(run), nodes_(nodes_by_name(run.manifest())) {
  for (const pb::Task& task : run.tasks()) {
    for (const std::string& name : task.nodes()) {
      tasks_by_node_[name].push_back(&task);
    }
    for (const pb::PartTelemetry& part : task.telemetry()) {
      telemetry_[{part.node(), part.part()}].push_back(&part);
    }
  }
}

const pb::Node* RunIndex::node(const std::string& name) const {
  return lookup(nodes_, name).value_or(nullptr);
}

const std::vector<const pb::Task*>& RunIndex::tasks_on(const std::string& node) const {
  static const std::vector<const pb::Task*> none;
  const auto tasks = tasks_by_node_.find(node);
  return tasks == tasks_by_node_.end() ? none : tasks->second;
}

bool RunIndex::has_tested(const std::string& node) const {
  return std::ranges::count(tasks_on(node), pb::TASK_STATUS_OK, &pb::Task::status) > 0;
}

std::vector<const pb::PartTelemetry*> RunIndex::telemetry(const std::string& node,
                                                          const std::string& part) const {
  return lookup(telemetry_, std::pair(node, part))
      .value_or(std::vector<const pb::PartTelemetry*>{});
}

std::vector<const pb::Task*> RunIndex::cited_by(const pb::Finding& finding) const {
  std::vector<const pb::Task*> tasks;
  for (const pb::Evidence& evidence : finding.evidence()) {
    if (evidence.task() < 1 || std::cmp_greater(evidence.task(), run_.tasks_size())) {
      continue;
    }
    const pb::Task* task = &run_.tasks(static_cast<int>(evidence.task()) - 1);
    if (std::ranges::count(tasks, task) == 0 &&
        (finding.nodes_size() != 1 || std::ranges::count(task->nodes(), finding.nodes(0)) > 0)) {
      tasks.push_back(task);
    }
  }
  return tasks;
}

std::string part_within_node(const pb::Finding& finding) {
  if (finding.nodes_size() != 1 || !finding.part().starts_with(finding.nodes(0) + "/")) {
    return "";
  }
  return finding.part().substr(finding.nodes(0).size() + 1);
}

}  // namespace fabricbench
