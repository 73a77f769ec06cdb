#include "tests/emulated_gpu/nccl_model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/gpu_model.h"
#include "tests/emulated_gpu/nccl_network.h"
#include "tests/emulated_gpu/node_file.h"

namespace fabricbench::emulated {
namespace {

// On eight H100s, of NVLink's 450 GB/s: all-gather and reduce-scatter 363, all-to-all 348.
constexpr double kRingShare = 363.0 / 450;
constexpr double kAllToAllShareOfRing = 348.0 / 363;
// Measured between two processes on one host.
constexpr double kSocketGbPerS = 1.86;
// Through host memory, inside a node or on the way to a NIC. It is only of the right order.
constexpr double kThroughHostGbPerS = 20;

// Two channels carry 28 to 43 GB/s. The low end is taken for NCCL's default chunk of 128 KiB.
constexpr double kChannelGbPerS = 14;
constexpr double kLargeChunkChannelGbPerS = 21.5;
constexpr int kLargeChunkBytes = 512 << 10;
constexpr double kMessageUs = 8;

// A ring's costs, from NCCL's tuning.cc.
struct Protocol {
  double base_us;
  double nvlink_step_us;
  double network_step_us;
  double bandwidth_share;
};
constexpr std::array<Protocol, 3> kProtocols = {
    {{6.6, 0.6, 2.7, 0.25}, {14, 1.9, 4, 0.92}, {8.4, 3.4, 14, 1}}};
constexpr double kNvlsUs = 25;

// NCCL goes on without multi-node NVLink unless the GPU has registered with a real cluster.
std::string nvlink_domain(int gpu) {
  const auto fabric = gpu_setting(gpu, "fabric", nlohmann::json::object());
  const std::string cluster = fabric.value("cluster_uuid", "");
  if (cluster.find_first_not_of("0-") == std::string::npos ||
      fabric.value("state", "completed") != "completed" ||
      nccl_number("NCCL_MNNVL_ENABLE", 2) == 0) {
    return "";
  }
  return cluster + "." + std::to_string(fabric.value("clique", 0U));
}

// A peer gets NCCL_NCHANNELS_PER_NET_PEER channels, but no more than the communicator has for
// sends. That is as many as its rings have, which is few where a node has one rank.
double peer_channels_gb_per_s(const std::vector<RankDescription>& ranks) {
  const bool is_alone = std::ranges::count(ranks, ranks[0].host, &RankDescription::host) == 1;
  const int ring_channels = std::max(is_alone ? 2 : 16, nccl_number("NCCL_MIN_NCHANNELS", 1));
  const int send_channels =
      std::max(std::min(ring_channels, nccl_number("NCCL_MAX_P2P_NCHANNELS", 64)),
               nccl_number("NCCL_MIN_P2P_NCHANNELS", 1));
  const int channels = std::min(send_channels, nccl_number("NCCL_NCHANNELS_PER_NET_PEER", 2));
  const bool large_chunks = nccl_number("NCCL_P2P_NET_CHUNKSIZE", 0) >= kLargeChunkBytes;
  return std::bit_ceil(static_cast<unsigned>(channels)) *
         (large_chunks ? kLargeChunkChannelGbPerS : kChannelGbPerS);
}

}  // namespace

RankDescription describe_rank() {
  const int gpu = current_gpu();
  const NearestPorts nearest = nearest_ports(gpu);
  RankDescription rank{.host = host_root().string() + variable("NCCL_HOSTID"),
                       .gpu_uuid = uuid(gpu),
                       .island = nvlink_domain(gpu),
                       .ring_gb_per_s = kThroughHostGbPerS,
                       .host_link_gb_per_s = host_link_gb_per_s(gpu),
                       .has_gpudirect = nearest.has_gpudirect};
  if (rank.island.empty()) {
    rank.island = rank.host;
  }
  if (node().contains("collective_gb_per_s")) {
    rank.ring_gb_per_s = node().at("collective_gb_per_s");
  } else if (nvlink_gb_per_s(gpu) > 0 && nccl_number("NCCL_P2P_DISABLE", 0) == 0) {
    rank.ring_gb_per_s = kRingShare * nvlink_gb_per_s(gpu);
    rank.nvls_gb_per_s =
        model_of(gpu).nvls_gb_per_s * nvlink_gb_per_s(gpu) / model_of(gpu).nvlink_gb_per_s;
  }
  for (const NcclPort& port : nearest.ports) {
    rank.port_gb_per_s[port.name] =
        nearest.has_gpudirect ? port.gb_per_s : std::min(port.gb_per_s, kThroughHostGbPerS);
  }
  return rank;
}

NcclModel::NcclModel(std::vector<RankDescription> ranks, int own_rank)
    : ranks_(std::move(ranks)),
      own_rank_(own_rank),
      uses_pxn_(nccl_number("NCCL_PXN_DISABLE", 0) == 0),
      channels_gb_per_s_(peer_channels_gb_per_s(ranks_)),
      allows_nvls_(nccl_setting("NCCL_ALGO").empty() && nccl_number("NCCL_NVLS_ENABLE", 2) != 0) {
  for (const RankDescription& rank : ranks_) {
    if (island_ranks_[rank.island]++ == 0) {
      island_gb_per_s_[rank.island] = network_gb_per_s(rank.island);
    }
  }
}

const RankDescription& NcclModel::proxy_of(const RankDescription& rank) const {
  const auto neighbour = std::ranges::find_if(ranks_, [&](const RankDescription& other) {
    return other.host == rank.host && other.has_gpudirect;
  });
  return rank.has_gpudirect || !uses_pxn_ || neighbour == ranks_.end() ? rank : *neighbour;
}

// Every channel carries an equal part, so the slowest port sets the pace of all.
double NcclModel::network_gb_per_s(const std::string& island) const {
  std::map<std::pair<std::string, std::string>, double> ports;
  double host_links_gb_per_s = 0;
  for (const RankDescription& rank : ranks_) {
    if (rank.island == island) {
      host_links_gb_per_s += rank.host_link_gb_per_s;
      for (const auto& [name, rate] : proxy_of(rank).port_gb_per_s) {
        ports[{rank.host, name}] = rate;
      }
    }
  }
  if (ports.empty()) {
    return kSocketGbPerS;
  }
  const double slowest =
      std::ranges::min_element(ports, {}, [](const auto& port) { return port.second; })->second;
  return std::min(host_links_gb_per_s, slowest * static_cast<double>(ports.size()));
}

// By the fastest protocol for the size. `laps` is how often the data goes round.
double NcclModel::ring_us(double laps, double bus_bytes) const {
  double rate_gb_per_s = std::numeric_limits<double>::max();
  for (const RankDescription& rank : ranks_) {
    if (island_ranks_.at(rank.island) > 1) {
      rate_gb_per_s = std::min(rate_gb_per_s, rank.ring_gb_per_s);
    }
    if (uses_network()) {
      rate_gb_per_s = std::min(rate_gb_per_s, island_gb_per_s_.at(rank.island));
    }
  }
  const double network_steps = laps * static_cast<double>(island_ranks_.size() - 1);
  const double nvlink_steps = (laps * static_cast<double>(ranks_.size() - 1)) - network_steps;
  double best_us = std::numeric_limits<double>::max();
  for (const Protocol& protocol : kProtocols) {
    best_us =
        std::min(best_us, protocol.base_us + (nvlink_steps * protocol.nvlink_step_us) +
                              (network_steps * protocol.network_step_us) +
                              transfer_us(bus_bytes, rate_gb_per_s * protocol.bandwidth_share));
  }
  return best_us;
}

double NcclModel::collective_us(Collective collective, double bytes) const {
  const double remote_share = 1 - (1 / static_cast<double>(ranks_.size()));
  if (collective == Collective::broadcast || collective == Collective::reduce) {
    return ring_us(1, bytes);
  }
  if (collective != Collective::all_reduce) {
    return ring_us(1, bytes * remote_share);
  }
  const double by_ring_us = ring_us(2, 2 * bytes * remote_share);
  const double nvls_gb_per_s =
      std::ranges::min_element(ranks_, {}, &RankDescription::nvls_gb_per_s)->nvls_gb_per_s;
  if (!allows_nvls_ || uses_network() || nvls_gb_per_s == 0) {
    return by_ring_us;
  }
  return std::min(by_ring_us, kNvlsUs + transfer_us(bytes, nvls_gb_per_s));
}

// NVLink and the network work at once, and each carries its messages one after another.
double NcclModel::messages_us(const std::vector<PeerMessage>& messages) const {
  const RankDescription& own = ranks_[own_rank_];
  const auto share_gb_per_s = [&](const RankDescription& rank) {
    return island_gb_per_s_.at(rank.island) / island_ranks_.at(rank.island);
  };
  double nvlink_us = 0;
  double network_us = 0;
  double channels_us = 0;
  for (const auto& [peer, bytes] : messages) {
    const RankDescription& other = ranks_[peer];
    if (other.island != own.island) {
      network_us += transfer_us(bytes, std::min(share_gb_per_s(own), share_gb_per_s(other)));
      channels_us = std::max(channels_us, transfer_us(bytes, channels_gb_per_s_));
    } else if (peer != own_rank_) {
      nvlink_us += transfer_us(
          bytes, kAllToAllShareOfRing * std::min(own.ring_gb_per_s, other.ring_gb_per_s));
    }
  }
  return kMessageUs + std::max({nvlink_us, network_us, channels_us});
}

}  // namespace fabricbench::emulated
