// One RDMA port, set up as jobs use it, with one completion queue for all of its work.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "kernels/harness/device.h"
#include "kernels/transports/verbs/verbs_library.h"

namespace fabricbench {

// What the other end must know to reach a port.
struct PortAddress {
  std::array<std::uint64_t, 2> gid{};
  std::uint16_t lid = 0;
  ibv_mtu mtu = IBV_MTU_256;
  bool needs_global_header = false;
};

// Memory of the other end's that may be written.
struct RemoteMemory {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

inline constexpr std::uint32_t kSendQueueDepth = 128;
inline constexpr std::uint32_t kReceiveQueueDepth = 16;

class VerbsPort {
 public:
  // `name` is as in "mlx5_0:1". NCCL_IB_GID_INDEX, NCCL_IB_TC, NCCL_IB_SL and NCCL_IB_PKEY are
  // followed. Throws unsupported if the port cannot be used.
  explicit VerbsPort(const std::string& name);

  const PortAddress& address() const { return address_; }
  // gid_index, traffic_class and service_level.
  Conditions conditions() const;

  // Each gives null if the driver refuses, and leaves the cause in errno.
  VerbsOwner<ibv_mr> register_memory(Bytes bytes) const;
  VerbsOwner<ibv_mr> register_dmabuf(int descriptor, Bytes bytes) const;
  VerbsOwner<ibv_qp> create_queue_pair(ibv_qp_type type) const;

  void connect(ibv_qp& queue_pair, const PortAddress& peer, std::uint32_t peer_number,
               std::uint32_t flow_label) const;

  // Waits for one at least, or until the time is up. They are valid until the next call.
  std::span<const ibv_wc> wait_for_completions(double timeout_s);

 private:
  void choose_gid(const std::string& name, const ibv_port_attr& attributes);
  std::span<const ibv_wc> poll();

  VerbsOwner<ibv_context> context_;
  VerbsOwner<ibv_pd> domain_;
  VerbsOwner<ibv_comp_channel> channel_;
  VerbsOwner<ibv_cq> queue_;
  std::uint8_t number_;
  bool is_ethernet_ = false;
  PortAddress address_;
  std::uint8_t gid_index_ = 0;
  std::uint8_t traffic_class_;
  std::uint8_t service_level_;
  std::uint8_t partition_index_;
  std::array<ibv_wc, 32> completions_{};
};

// Each throws failed if the queue pair refuses. `id` comes back as the completion's wr_id.
void post_write(ibv_qp& queue_pair, std::uint64_t id, Bytes from, const ibv_mr& region,
                const RemoteMemory& to);
// 32 bits that take one of the other end's posted receives.
void post_message(ibv_qp& queue_pair, std::uint64_t id, std::uint32_t message);
void post_receive(ibv_qp& queue_pair, std::uint64_t id);
// It sends nothing more, and its pending work completes as flushed.
void abandon(ibv_qp& queue_pair);

inline size_t bytes_of(ibv_mtu mtu) { return size_t{128} << static_cast<unsigned>(mtu); }

}  // namespace fabricbench
