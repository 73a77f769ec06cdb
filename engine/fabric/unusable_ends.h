// Finds the ends of probes whose results are down to their agent, their GPU's other users or their
// set-up, and so say nothing of the fabric.
#pragma once

#include <span>
#include <vector>

#include "engine/fabric/fabric_map.h"

namespace fabricbench {

class UnusableEnds {
 public:
  // All tasks of the diagnosis.
  explicit UnusableEnds(std::span<const pb::Task* const> tasks);

  // Marks them by FabricMap::port_index(). True if the task, whose nodes and rail must be the
  // map's, has one.
  bool mark(const FabricMap& map, const pb::Task& task, std::vector<bool>& ports) const;

 private:
  bool some_have_gpudirect_;
};

}  // namespace fabricbench
