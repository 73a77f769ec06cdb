// Copies from one GPU of a node to another, and the link behind those that go wrong.
#pragma once

#include <set>
#include <tuple>
#include <vector>

#include "engine/analysis/findings.h"

namespace fabricbench {

using PointSet = std::set<const pb::Point*>;

inline constexpr const char* kGpuPairAction =
    "Check the link's state and errors (nvidia-smi nvlink -s, -e), and reset the GPUs.";

// `bad` are the task's points that went wrong in the way that `point` did. By how those are spread,
// this names the link of the point's own pair, the links of one of its GPUs, or those of all GPUs.
Part link_behind(const pb::Task& task, const pb::Point& point, const PointSet& bad);

// The copies of a run that should have gone over NVLink, and did not. They should have if the node
// is a whole baseboard, or if most like nodes have a bridge between those two GPUs.
class LostNvlinks {
 public:
  struct Copy {
    const pb::Task* task;
    const pb::Point* point;
    // What is blamed for it.
    Part link;
  };

  // The run must outlast it.
  explicit LostNvlinks(const pb::Run& run);

  // In the run's order, without those of retests.
  const std::vector<Copy>& copies() const { return copies_; }
  // The point is such a copy or a retest of one, and the finding is about the link behind it.
  bool is_blamed_in(const pb::Point& point, const pb::Finding& finding) const;

 private:
  std::vector<Copy> copies_;
  // The node, the two GPUs and the link's name, of each copy.
  std::set<std::tuple<std::string, std::string, std::string, std::string>> blamed_;
};

// What came before LostNvlinks::is_blamed_in(). It compares the text of the evidence.
bool is_cited_for_lack_of_nvlink(const pb::Point& point, const pb::Finding& finding);

}  // namespace fabricbench
