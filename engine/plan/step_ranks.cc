#include "engine/plan/step_ranks.h"

#include <string>

#include "common/error.h"
#include "domain/backend.h"
#include "domain/device_name.h"

namespace fabricbench {
namespace {

pb::Rank& add_rank(const pb::Node& node, const std::string& device, std::vector<pb::Rank>& ranks) {
  pb::Rank& rank = ranks.emplace_back();
  rank.set_rank(static_cast<std::uint32_t>(ranks.size() - 1));
  rank.set_node(node.name());
  rank.set_device(device);
  return rank;
}

void add_gpu_ranks(const PlannedStep& step, const pb::Node& node, std::vector<pb::Rank>& ranks) {
  const pb::Controls& controls = step.variant_of(node).controls();
  const auto& gpus = node.inventory().gpus();
  const int count =
      controls.has_ranks_per_node() ? static_cast<int>(controls.ranks_per_node()) : gpus.size();
  for (int i = 0; i < count; ++i) {
    add_rank(node, device_name(gpus[i]), ranks).set_gpu_uuid(gpus[i].uuid());
  }
}

void add_host_ranks(const PlannedStep& step, const pb::Node& node, size_t group_size,
                    std::vector<pb::Rank>& ranks) {
  if (step.benchmark.scope() == pb::SCOPE_DEVICE) {
    for (const pb::NumaNode& numa : node.inventory().cpu().numa_nodes()) {
      add_rank(node, numa_name(numa.index()), ranks);
    }
    return;
  }
  const pb::Controls& controls = step.variant_of(node).controls();
  // On one host, a collective gets the partner that it needs from a second process.
  const std::uint32_t by_default = group_size == 1 && !step.benchmark.runs_alone() ? 2 : 1;
  const std::uint32_t count =
      controls.has_ranks_per_node() ? controls.ranks_per_node() : by_default;
  for (std::uint32_t i = 0; i < count; ++i) {
    add_rank(node, kHostDevice, ranks);
  }
}

}  // namespace

std::vector<pb::Rank> ranks_of(const PlannedStep& step, const NodeGroup& group) {
  std::vector<pb::Rank> ranks;
  for (const pb::Node* node : group) {
    if (step.benchmark.scope() == pb::SCOPE_NODE) {
      add_rank(*node, kHostDevice, ranks);
      continue;
    }
    switch (traits_of(step.backend_of(*node)).processor) {
      case Processor::gpu:
        add_gpu_ranks(step, *node, ranks);
        break;
      case Processor::host:
        add_host_ranks(step, *node, group.size(), ranks);
        break;
      case Processor::unknown:
        fail(ErrorKind::failed, "step {} has a backend that this version does not know",
             step.number);
    }
  }
  return ranks;
}

}  // namespace fabricbench
