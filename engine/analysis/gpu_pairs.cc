#include "engine/analysis/gpu_pairs.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/analysis/nvlink.h"
#include "engine/analysis/passes.h"

namespace fabricbench {
namespace {

// It is bad with most of its partners, in one direction or both.
bool is_bad_with_most(const pb::Task& task, const std::string& gpu, const PointSet& bad) {
  const auto holds_for = [&](const auto& end_of) {
    const auto pairs = std::ranges::count(task.points(), gpu, end_of);
    const auto bad_pairs = std::ranges::count(bad, gpu, end_of);
    return bad_pairs >= 2 && 4 * bad_pairs >= 3 * pairs;
  };
  return holds_for(&pb::Point::device) || holds_for(&pb::Point::peer_device);
}

// nvlink, pcie or host.
std::string link_of(const pb::Point& point) {
  return lookup(point.params(), "link").value_or(pb::Value()).text();
}

std::string describe_lack_of_nvlink(const pb::Point& point) {
  return fmt::format("copies from {} to {} go through {}, and not over NVLink", point.device(),
                     point.peer_device(), link_of(point) == "pcie" ? "PCIe" : "host memory");
}

// Equal for the same two GPUs of nodes that are built alike.
std::string place_of_pair(const pb::Inventory& inventory, const pb::Point& point) {
  return fmt::format("{} {} {} {}", inventory.gpus(0).model(), inventory.gpus_size(),
                     point.device(), point.peer_device());
}

}  // namespace

Part link_behind(const pb::Task& task, const pb::Point& point, const PointSet& bad) {
  std::string name = std::min(point.device(), point.peer_device()) + "-" +
                     std::max(point.device(), point.peer_device());
  if (task.points_size() > 2 && std::ssize(bad) == task.points_size()) {
    name = "gpus";
  } else if (is_bad_with_most(task, point.device(), bad)) {
    name = point.device();
  } else if (is_bad_with_most(task, point.peer_device(), bad)) {
    name = point.peer_device();
  }
  return linked_part(pb::FINDING_KIND_GPU_LINK, point.node(), name);
}

bool is_cited_for_lack_of_nvlink(const pb::Point& point, const pb::Finding& finding) {
  return point.has_peer_device() &&
         std::ranges::count(finding.evidence(), describe_lack_of_nvlink(point),
                            &pb::Evidence::text) > 0;
}

void examine_gpu_pairs(Analysis& analysis) {
  std::vector<const pb::Task*> tasks;
  // How many more nodes have NVLink at that place than have not. Bridges join only some pairs.
  std::map<std::string, int> nvlink_lead;
  for (const pb::Task& task : analysis.run().tasks()) {
    if (task.points().empty() || link_of(task.points(0)).empty() || task.has_retest_of() ||
        !task.points(0).has_peer_device()) {
      continue;
    }
    tasks.push_back(&task);
    for (const pb::Point& point : task.points()) {
      nvlink_lead[place_of_pair(analysis.inventory(point.node()), point)] +=
          link_of(point) == "nvlink" ? 1 : -1;
    }
  }
  for (const pb::Task* task : tasks) {
    const pb::Inventory& inventory = analysis.inventory(task->nodes(0));
    const bool all_have_nvlink = nvlink_gb_per_s(inventory).has_value();
    PointSet lost;
    for (const pb::Point& point : task->points()) {
      if (link_of(point) != "nvlink" &&
          (all_have_nvlink || nvlink_lead.at(place_of_pair(inventory, point)) > 0)) {
        lost.insert(&point);
      }
    }
    for (const pb::Point& point : task->points()) {
      if (lost.contains(&point)) {
        analysis.blame(link_behind(*task, point, lost), {.summary = describe_lack_of_nvlink(point),
                                                         .action = kGpuPairAction,
                                                         .task = task->id()});
      }
    }
  }
}

}  // namespace fabricbench
