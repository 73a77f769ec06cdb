// How long NCCL takes on a full-size node. The ranks swap their descriptions when they connect, so
// each can work out the same time without another message.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "kernels/harness/device.h"

namespace fabricbench::emulated {

struct RankDescription {
  std::string host;
  std::string gpu_uuid;
  // Equal for ranks that reach each other without the network: a host, or an NVLink domain.
  std::string island;
  // What a ring carries through this GPU inside its island.
  double ring_gb_per_s = 0;
  // See GpuModel. It is 0 where NVLS cannot be used.
  double nvls_gb_per_s = 0;
  // What each of its nearest ports carries for it. Empty if it uses sockets.
  std::map<std::string, double> port_gb_per_s;
  // The most that the GPU can put on the network, however many ports it has.
  double host_link_gb_per_s = 0;
  bool has_gpudirect = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankDescription, host, gpu_uuid, island, ring_gb_per_s,
                                   nvls_gb_per_s, port_gb_per_s, host_link_gb_per_s, has_gpudirect)

// Of the current GPU.
RankDescription describe_rank();

// One message of a group of sends and receives.
struct PeerMessage {
  int peer = 0;
  double bytes = 0;
};

class NcclModel {
 public:
  NcclModel(std::vector<RankDescription> ranks, int own_rank);

  const std::vector<RankDescription>& ranks() const { return ranks_; }
  // Whose ports carry this rank's traffic: its own, or with PXN those of a better placed neighbour.
  const RankDescription& network_proxy() const { return proxy_of(ranks_[own_rank_]); }
  bool uses_network() const { return island_gb_per_s_.size() > 1; }

  // `bytes` is the larger of a rank's two buffers.
  double collective_us(Collective collective, double bytes) const;
  // For all that this rank sends in one group, or all that it receives.
  double messages_us(const std::vector<PeerMessage>& messages) const;

 private:
  const RankDescription& proxy_of(const RankDescription& rank) const;
  double network_gb_per_s(const std::string& island) const;
  double ring_us(double laps, double bus_bytes) const;

  std::vector<RankDescription> ranks_;
  int own_rank_;
  bool uses_pxn_;
  // What one peer's channels can carry over the network.
  double channels_gb_per_s_;
  bool allows_nvls_;
  std::map<std::string, double> island_gb_per_s_;
  std::map<std::string, double> island_ranks_;
};

}  // namespace fabricbench::emulated
