#include "controller/schedule/node_listing.h"

#include "common/host_list.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr size_t kNodeListBytes = 2 * kMiB;

void mark_if_leased(const LeaseHolders& holders, pb::Node& node) {
  const auto holder = holders.find(node.name());
  if (holder != holders.end() && node.state() == pb::NODE_STATE_READY) {
    node.set_state(pb::NODE_STATE_BUSY);
    node.set_run_id(holder->second);
  }
}

}  // namespace

std::vector<pb::Node> node_outlines(const NodeTable& nodes, const LeaseHolders& holders) {
  std::vector<pb::Node> outlines = nodes.outline_all();
  for (pb::Node& node : outlines) {
    mark_if_leased(holders, node);
  }
  return outlines;
}

pb::NodeList page_of_nodes(const NodeTable& nodes, const LeaseHolders& holders,
                           const std::string& after) {
  pb::NodeList list;
  size_t bytes = 0;
  for (const pb::Node& outline : nodes.outline_all()) {
    if (!after.empty() && !NaturalOrder()(after, outline.name())) {
      continue;
    }
    if (bytes > kNodeListBytes) {
      list.set_more_after(list.nodes().rbegin()->name());
      break;
    }
    pb::Node& node = *list.add_nodes() = nodes.describe(outline.name());
    mark_if_leased(holders, node);
    bytes += node.ByteSizeLong();
  }
  return list;
}

}  // namespace fabricbench
