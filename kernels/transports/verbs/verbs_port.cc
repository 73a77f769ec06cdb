#include "kernels/transports/verbs/verbs_port.h"

#include <arpa/inet.h>
#include <poll.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "common/units.h"

// Verbs want their attribute structures zeroed, though some of the enumerations have no zero.
// NOLINTBEGIN(bugprone-invalid-enum-default-initialization)

namespace fabricbench {
namespace {

constexpr int kCompletionQueueDepth = 8192;
// A fast link completes work more often than this, and so never waits for an interrupt.
constexpr double kSpinS = 100e-6;
// 4.096 us x 2^16 is 0.27 s for each try, so a dead path fails in about 2 s.
constexpr std::uint8_t kAckTimeoutExponent = 16;
constexpr std::uint8_t kMostRetries = 7;
// 0.64 ms.
constexpr std::uint8_t kReceiverNotReadyTimer = 12;
constexpr std::uint8_t kHopLimit = 255;
// Relaxed ordering is what NCCL asks for, and some hosts reach line rate only with it.
constexpr unsigned kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING;

// Nothing if it is not set, or is -1 as NCCL's defaults are.
std::optional<std::uint8_t> site_setting(const char* name) {
  const auto value = to_count(environment_variable(name).value_or(""));
  return value && *value < 256 ? std::optional(static_cast<std::uint8_t>(*value)) : std::nullopt;
}

template <typename Object>
VerbsOwner<Object> own(Object* object, int (*release)(Object*), const char* what) {
  if (object == nullptr) {
    fail(ErrorKind::unsupported, "libibverbs cannot create {}: {}", what, errno_text());
  }
  return {object, release};
}

// Higher is better, and 0 is of no use. Indices differ between nodes, so they cannot be fixed.
int rank_of_gid(const ibv_gid_entry& entry) {
  in6_addr address{};
  std::memcpy(&address, &entry.gid, sizeof address);
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) {
    return 0;
  }
  if (IN6_IS_ADDR_V4MAPPED(&address)) {
    const bool is_link_local = address.s6_addr[12] == 169 && address.s6_addr[13] == 254;
    return is_link_local ? 1 : 3;
  }
  return IN6_IS_ADDR_LINKLOCAL(&address) ? 1 : 2;
}

void modify(ibv_qp& queue_pair, ibv_qp_attr attributes, unsigned mask) {
  const int error = verbs().modify_qp(&queue_pair, &attributes, static_cast<int>(mask));
  if (error != 0) {
    fail(ErrorKind::failed, "cannot connect a queue pair: {}", errno_text(error));
  }
}

void post(ibv_qp& queue_pair, ibv_send_wr& request) {
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(&queue_pair, &request, &refused); error != 0) {
    fail(ErrorKind::failed, "cannot post an RDMA write: {}", errno_text(error));
  }
}

}  // namespace

VerbsPort::VerbsPort(const std::string& name)
    : context_(open_verbs_device(split(name, ":").front())),
      domain_(own(verbs().alloc_pd(context_.get()), verbs().dealloc_pd, "a protection domain")),
      channel_(own(verbs().create_comp_channel(context_.get()), verbs().destroy_comp_channel,
                   "a completion channel")),
      queue_(
          own(verbs().create_cq(context_.get(), kCompletionQueueDepth, nullptr, channel_.get(), 0),
              verbs().destroy_cq, "a completion queue")),
      number_(static_cast<std::uint8_t>(to_count(split(name, ":").back()).value_or(1))),
      traffic_class_(site_setting("NCCL_IB_TC").value_or(0)),
      service_level_(site_setting("NCCL_IB_SL").value_or(0)),
      partition_index_(site_setting("NCCL_IB_PKEY").value_or(0)) {
  ibv_port_attr attributes{};
  if (const int error = verbs().query_port(context_.get(), number_, &attributes); error != 0) {
    fail(ErrorKind::unsupported, "cannot query {}: {}", name, errno_text(error));
  }
  is_ethernet_ = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  address_.lid = attributes.lid;
  address_.mtu = attributes.active_mtu;
  // A virtual function's InfiniBand port shares its LID, and is told apart by its GID.
  address_.needs_global_header = is_ethernet_ || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  if (is_ethernet_) {
    choose_gid(name, attributes);
  } else if (ibv_gid_entry entry{};
             verbs().query_gid(context_.get(), number_, 0, &entry, 0, sizeof entry) == 0) {
    std::memcpy(address_.gid.data(), &entry.gid, sizeof entry.gid);
  }
}

void VerbsPort::choose_gid(const std::string& name, const ibv_port_attr& attributes) {
  const auto named = site_setting("NCCL_IB_GID_INDEX");
  int best_rank = 0;
  for (int index = 0; index < std::min(attributes.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry{};
    if (verbs().query_gid(context_.get(), number_, index, &entry, 0, sizeof entry) != 0) {
      continue;
    }
    const int rank = named ? static_cast<int>(index == *named) : rank_of_gid(entry);
    if (rank > best_rank) {
      best_rank = rank;
      gid_index_ = static_cast<std::uint8_t>(index);
      std::memcpy(address_.gid.data(), &entry.gid, sizeof entry.gid);
    }
  }
  if (best_rank == 0) {
    fail(ErrorKind::unsupported, "{} has no {}", name,
         named ? "GID at NCCL_IB_GID_INDEX" : "RoCE v2 GID; give its interface an address");
  }
}

Conditions VerbsPort::conditions() const {
  Conditions conditions = {{"service_level", std::to_string(service_level_)}};
  if (is_ethernet_) {
    conditions["gid_index"] = std::to_string(gid_index_);
    conditions["traffic_class"] = std::to_string(traffic_class_);
  }
  return conditions;
}

VerbsOwner<ibv_mr> VerbsPort::register_memory(Bytes bytes) const {
  return {verbs().reg_mr(domain_.get(), bytes.data(), bytes.size(),
                         reinterpret_cast<std::uintptr_t>(bytes.data()), kAccess),
          verbs().dereg_mr};
}

VerbsOwner<ibv_mr> VerbsPort::register_dmabuf(int descriptor, Bytes bytes) const {
  if (verbs().reg_dmabuf_mr == nullptr) {
    errno = ENOSYS;
    return {nullptr, verbs().dereg_mr};
  }
  return {
      verbs().reg_dmabuf_mr(domain_.get(), 0, bytes.size(),
                            reinterpret_cast<std::uintptr_t>(bytes.data()), descriptor, kAccess),
      verbs().dereg_mr};
}

VerbsOwner<ibv_qp> VerbsPort::create_queue_pair(ibv_qp_type type) const {
  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = queue_.get();
  wanted.cap = {.max_send_wr = kSendQueueDepth,
                .max_recv_wr = kReceiveQueueDepth,
                .max_send_sge = 1,
                .max_recv_sge = 1};
  wanted.qp_type = type;
  VerbsOwner<ibv_qp> queue_pair(verbs().create_qp(domain_.get(), &wanted), verbs().destroy_qp);
  if (queue_pair) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    attributes.port_num = number_;
    attributes.pkey_index = partition_index_;
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    modify(*queue_pair, attributes,
           IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }
  return queue_pair;
}

void VerbsPort::connect(ibv_qp& queue_pair, const PortAddress& peer, std::uint32_t peer_number,
                        std::uint32_t flow_label) const {
  const bool is_reliable = queue_pair.qp_type == IBV_QPT_RC;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.path_mtu = std::min(address_.mtu, peer.mtu);
  attributes.dest_qp_num = peer_number;
  attributes.max_dest_rd_atomic = 1;
  attributes.min_rnr_timer = kReceiverNotReadyTimer;
  ibv_ah_attr& way = attributes.ah_attr;
  way.dlid = peer.lid;
  way.sl = service_level_;
  way.port_num = number_;
  if (address_.needs_global_header || peer.needs_global_header) {
    way.is_global = 1;
    std::memcpy(&way.grh.dgid, peer.gid.data(), sizeof way.grh.dgid);
    way.grh.sgid_index = gid_index_;
    way.grh.flow_label = flow_label;
    way.grh.hop_limit = kHopLimit;
    way.grh.traffic_class = traffic_class_;
  }
  modify(queue_pair, attributes,
         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             (is_reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));

  attributes.qp_state = IBV_QPS_RTS;
  attributes.timeout = kAckTimeoutExponent;
  attributes.retry_cnt = attributes.rnr_retry = kMostRetries;
  attributes.max_rd_atomic = 1;
  constexpr unsigned kOnlyIfReliable =
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  modify(queue_pair, attributes,
         IBV_QP_STATE | IBV_QP_SQ_PSN | (is_reliable ? kOnlyIfReliable : 0));
}

std::span<const ibv_wc> VerbsPort::poll() {
  const int count =
      ibv_poll_cq(queue_.get(), static_cast<int>(completions_.size()), completions_.data());
  if (count < 0) {
    fail(ErrorKind::failed, "cannot poll the completion queue");
  }
  return std::span(completions_).first(count);
}

std::span<const ibv_wc> VerbsPort::wait_for_completions(double timeout_s) {
  for (const auto start = Clock::now(); seconds_since(start) < kSpinS;) {
    if (const auto completions = poll(); !completions.empty()) {
      return completions;
    }
  }
  ibv_req_notify_cq(queue_.get(), 0);
  // What completed before that request raises no event.
  if (const auto completions = poll(); !completions.empty()) {
    return completions;
  }
  pollfd watched{.fd = channel_->fd, .events = POLLIN, .revents = 0};
  ibv_cq* queue = nullptr;
  void* ignored = nullptr;
  if (::poll(&watched, 1, static_cast<int>(std::ceil(timeout_s * 1e3))) > 0 &&
      verbs().get_cq_event(channel_.get(), &queue, &ignored) == 0) {
    verbs().ack_cq_events(queue, 1);
  }
  return poll();
}

void post_write(ibv_qp& queue_pair, std::uint64_t id, Bytes from, const ibv_mr& region,
                const RemoteMemory& to) {
  ibv_sge piece{.addr = reinterpret_cast<std::uintptr_t>(from.data()),
                .length = static_cast<std::uint32_t>(from.size()),
                .lkey = region.lkey};
  ibv_send_wr request{};
  request.wr_id = id;
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = IBV_WR_RDMA_WRITE;
  request.wr.rdma.remote_addr = to.address;
  request.wr.rdma.rkey = to.key;
  post(queue_pair, request);
}

void post_message(ibv_qp& queue_pair, std::uint64_t id, std::uint32_t message) {
  ibv_send_wr request{};
  request.wr_id = id;
  request.opcode = IBV_WR_SEND_WITH_IMM;
  request.imm_data = htonl(message);
  post(queue_pair, request);
}

void post_receive(ibv_qp& queue_pair, std::uint64_t id) {
  ibv_recv_wr request{};
  request.wr_id = id;
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(&queue_pair, &request, &refused); error != 0) {
    fail(ErrorKind::failed, "cannot post a receive: {}", errno_text(error));
  }
}

void abandon(ibv_qp& queue_pair) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  modify(queue_pair, attributes, IBV_QP_STATE);
}

}  // namespace fabricbench

// NOLINTEND(bugprone-invalid-enum-default-initialization)
