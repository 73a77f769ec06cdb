// Which links the flows of one turn use.
#pragma once

#include <span>

#include "engine/routes/route_graph.h"

namespace fabricbench {

class Occupancy {
 public:
  // The graph must outlast it.
  explicit Occupancy(const RouteGraph& graph);

  void add(std::span<const int> route);
  // How many of the flows that were added a flow on this route may meet, on its fullest link. That
  // includes itself if it was added.
  int rivals(std::span<const int> route) const;

 private:
  // All links between one switch and the level above it, in one direction.
  struct Side {
    int flows = 0;
    int vague_flows = 0;
  };

  static size_t side_of(const Link& link) { return (2 * link.lower()) + (link.is_upward ? 1 : 0); }

  const RouteGraph& graph_;
  std::vector<std::uint8_t> flows_by_link_;
  std::vector<Side> sides_;
};

}  // namespace fabricbench
