#include "tools/sizing/interconnect.h"

#include <algorithm>
#include <cmath>

#include "engine/roofline/basis.h"

namespace fabricbench::sizing {
namespace {

// How a group lies on the nodes, and what its members on one node can send.
struct Spread {
  double size = 1;
  double per_node = 1;
  double nodes = 1;
  double node_stride = 1;
  double link_bytes_per_s = 0;
  double network_bytes_per_s = 0;
};

Spread spread_of(const Interconnect& net, GpuGroup group) {
  const double gpus = real(net.gpus_per_node);
  const double per_node =
      real(std::clamp<std::int64_t>(net.gpus_per_node / group.stride, 1, group.size));
  const double mesh_share =
      net.mesh_peers > 0 ? std::min(1.0, (per_node - 1) / real(net.mesh_peers)) : 1;
  return {.size = real(group.size),
          .per_node = per_node,
          .nodes = std::ceil(real(group.size) / per_node),
          .node_stride = std::max(1.0, real(group.stride) / gpus),
          .link_bytes_per_s = net.link_bytes_per_s * mesh_share,
          .network_bytes_per_s = net.node_bytes_per_s * per_node / gpus};
}

// One way round a ring, at the pace of its slowest hop.
double ring_pass_s(const Interconnect& net, double bytes, const Spread& on) {
  const double sent = bytes * (on.size - 1) / on.size;
  return std::max(on.per_node > 1 ? sent / on.link_bytes_per_s : 0,
                  on.nodes > 1 ? sent * net.fabric.ring_slowdown(on.nodes, on.node_stride) /
                                     on.network_bytes_per_s
                               : 0);
}

}  // namespace

double FabricShape::nodes_per_leaf() const {
  return std::max(1.0, std::floor(real(leaf_ports) / (rail_optimised ? 1 : real(nics_per_node))));
}

double FabricShape::ring_slowdown(double nodes, double stride) const {
  const double under_leaf = std::max(1.0, nodes_per_leaf() / stride);
  return nodes > under_leaf ? std::max(1.0, oversubscription / under_leaf) : 1;
}

double FabricShape::exchange_slowdown(double nodes, double stride) const {
  const double under_leaf = std::max(1.0, nodes_per_leaf() / stride);
  return nodes > under_leaf ? std::max(1.0, oversubscription * (nodes - under_leaf) / (nodes - 1))
                            : 1;
}

double Interconnect::all_reduce_s(double bytes, GpuGroup group) const {
  const Spread on = spread_of(*this, group);
  // Between nodes a library turns to a tree once the ring's steps would cost more.
  const double steps = (on.per_node - 1) * link_latency_s;
  const double hops = std::ceil(std::log2(on.nodes)) * network_latency_s;
  return 2 * (ring_pass_s(*this, bytes, on) + steps + hops);
}

double Interconnect::all_gather_s(double bytes, GpuGroup group) const {
  const Spread on = spread_of(*this, group);
  return ring_pass_s(*this, bytes, on) + ((on.size - on.nodes) * link_latency_s) +
         ((on.nodes - 1) * network_latency_s);
}

double Interconnect::all_to_all_s(double bytes, GpuGroup group) const {
  const Spread on = spread_of(*this, group);
  const double share = bytes / on.size;
  const double within =
      on.per_node > 1 ? (share * (on.per_node - 1) / on.link_bytes_per_s) + link_latency_s : 0;
  if (on.nodes == 1) {
    return within;
  }
  const double leaving = share * (on.size - on.per_node) * on.per_node;
  return std::max(within, (leaving * fabric.exchange_slowdown(on.nodes, on.node_stride) /
                           on.network_bytes_per_s) +
                              network_latency_s);
}

double Interconnect::send_s(double bytes, GpuGroup group) const {
  if (group.size == 1) {
    return 0;
  }
  const Spread on = spread_of(*this, group);
  if (on.nodes == 1) {
    return (bytes * real(std::max<std::int64_t>(mesh_peers, 1)) / link_bytes_per_s) +
           link_latency_s;
  }
  return (bytes * fabric.ring_slowdown(on.nodes, on.node_stride) * real(gpus_per_node) /
          node_bytes_per_s) +
         network_latency_s;
}

}  // namespace fabricbench::sizing
