#include "kernels/transports/verbs/verbs_link.h"

#include <arpa/inet.h>

#include <bit>

#include "common/error.h"

namespace fabricbench {
namespace {

// What perftest's maintainer advises for line rate. A flow with more labels has one for each.
constexpr std::uint32_t kQueuePairsPerFlow = 4;

enum class Work : std::uint8_t { slot_write, other_send, receive };

// A completion that failed says nothing of its work but the wr_id, so that has it all.
struct WorkId {
  std::uint32_t bytes = 0;
  std::uint16_t lane = 0;
  std::uint8_t ring_slot = 0;
  Work work = Work::other_send;
};

std::uint64_t id_of(Work work, size_t lane, std::uint32_t ring_slot = 0, size_t bytes = 0) {
  return std::bit_cast<std::uint64_t>(WorkId{.bytes = static_cast<std::uint32_t>(bytes),
                                             .lane = static_cast<std::uint16_t>(lane),
                                             .ring_slot = static_cast<std::uint8_t>(ring_slot),
                                             .work = work});
}

// From the top: 2 bits for the kind, 3 for the ring's slot, 4 for the source and 23 for the count.
std::uint32_t encode(const Message& message) {
  return (static_cast<std::uint32_t>(message.kind) << 30U) | (message.ring_slot << 27U) |
         (message.source_slot << 23U) | message.count;
}

Message decode(std::uint32_t bits) {
  return {.kind = static_cast<MessageKind>(bits >> 30U),
          .ring_slot = (bits >> 27U) & 7U,
          .source_slot = (bits >> 23U) & 15U,
          .count = bits & ((1U << 23U) - 1)};
}

}  // namespace

VerbsLink::VerbsLink(const std::string& port, const MemoryChoice& memory, const pb::FlowPlan& plan,
                     bool is_first)
    : port_(port), memory_(port_, memory) {
  for (const pb::Flow& flow : plan.flows()) {
    const bool is_outgoing = flow.reverse() != is_first;
    for (std::uint32_t label = flow.label(); label < flow.label() + flow.labels(); ++label) {
      for (std::uint32_t i = 0; i < std::max(1U, kQueuePairsPerFlow / flow.labels()); ++i) {
        add_lane(is_outgoing, label, IBV_QPT_RC);
      }
      if (!plan.under_load()) {
        add_lane(is_outgoing, label, IBV_QPT_UC);
      }
    }
  }
}

void VerbsLink::add_lane(bool is_outgoing, std::uint32_t label, ibv_qp_type type) {
  Lane lane{.is_outgoing = is_outgoing,
            .label = label,
            .counts_losses = type == IBV_QPT_UC,
            .queue_pair = port_.create_queue_pair(type)};
  if (!lane.counts_losses) {
    if (!lane.queue_pair) {
      fail(ErrorKind::unsupported, "cannot create a reliable connection: {}", errno_text());
    }
    for (std::uint32_t i = 0; i < kReceiveQueueDepth; ++i) {
      post_receive(*lane.queue_pair, id_of(Work::receive, lanes_.size()));
    }
  }
  lanes_.push_back(std::move(lane));
}

Offer VerbsLink::offer() const {
  const PortAddress& own = port_.address();
  Offer offer = {own.gid[0],
                 own.gid[1],
                 own.lid,
                 static_cast<std::uint64_t>(own.mtu),
                 static_cast<std::uint64_t>(own.needs_global_header),
                 memory_.ring().address,
                 memory_.ring().key,
                 memory_.packet_places().address,
                 memory_.packet_places().key,
                 memory_.slot_bytes()};
  for (const Lane& lane : lanes_) {
    offer.push_back(lane.queue_pair ? lane.queue_pair->qp_num : 0);
  }
  return offer;
}

void VerbsLink::connect(const Offer& offer) {
  size_t read = 0;
  const auto next = [&] { return offer.at(read++); };
  const auto next_32 = [&] { return static_cast<std::uint32_t>(next()); };
  peer_ = {.gid = {next(), next()},
           .lid = static_cast<std::uint16_t>(next()),
           .mtu = static_cast<ibv_mtu>(next()),
           .needs_global_header = next() != 0};
  peer_ring_ = {.address = next(), .key = next_32()};
  peer_packet_places_ = {.address = next(), .key = next_32()};
  peer_slot_bytes_ = next();
  for (Lane& lane : lanes_) {
    if (const std::uint32_t number = next_32(); number != 0 && lane.queue_pair) {
      port_.connect(*lane.queue_pair, peer_, number, lane.label);
    } else {
      lane.queue_pair.reset();
    }
  }
}

Conditions VerbsLink::conditions() const {
  Conditions conditions = port_.conditions();
  conditions["memory"] = memory_.kind();
  conditions["mtu"] = std::to_string(bytes_of(port_.address().mtu));
  return conditions;
}

void VerbsLink::write(size_t lane, std::uint32_t source_slot, std::uint32_t ring_slot,
                      size_t offset, size_t bytes) {
  post_write(*lanes_[lane].queue_pair, id_of(Work::slot_write, lane, ring_slot, bytes),
             memory_.source(source_slot).subspan(offset, bytes), memory_.region(),
             {.address = peer_ring_.address + (ring_slot * peer_slot_bytes_) + offset,
              .key = peer_ring_.key});
  ++lanes_[lane].pending;
  sent_bytes_ += bytes;
}

void VerbsLink::write_counted_packet(size_t lane, std::uint32_t place) {
  post_write(*lanes_[lane].queue_pair, id_of(Work::other_send, lane),
             memory_.counted_packet(packet_bytes()), memory_.packet_region(),
             {.address = peer_packet_places_.address + (place * packet_bytes()),
              .key = peer_packet_places_.key});
  ++lanes_[lane].pending;
  sent_bytes_ += packet_bytes();
}

void VerbsLink::send(size_t lane, const Message& message) {
  if (!lanes_[lane].is_dead) {
    post_message(*lanes_[lane].queue_pair, id_of(Work::other_send, lane), encode(message));
    ++lanes_[lane].pending;
  }
}

void VerbsLink::give_up(size_t lane) {
  lanes_[lane].is_dead = true;
  abandon(*lanes_[lane].queue_pair);
}

bool VerbsLink::wait(double timeout_s, const LinkEvents& events) {
  const auto completions = port_.wait_for_completions(timeout_s);
  for (const ibv_wc& completion : completions) {
    handle(completion, events);
  }
  return !completions.empty();
}

void VerbsLink::handle(const ibv_wc& completion, const LinkEvents& events) {
  const auto id = std::bit_cast<WorkId>(completion.wr_id);
  Lane& lane = lanes_.at(id.lane);
  if (id.work != Work::receive) {
    --lane.pending;
  }
  if (completion.status == IBV_WC_RETRY_EXC_ERR || completion.status == IBV_WC_WR_FLUSH_ERR) {
    lane.is_dead = true;
  } else if (completion.status != IBV_WC_SUCCESS) {
    fail(ErrorKind::failed, "an RDMA write failed: {} (vendor error {:#x})",
         verbs().wc_status_str(completion.status), completion.vendor_err);
  }
  if (lane.is_dead) {
    return;
  }
  if (id.work == Work::receive) {
    post_receive(*lane.queue_pair, completion.wr_id);
    events.on_message(id.lane, decode(ntohl(completion.imm_data)));
  } else if (id.work == Work::slot_write && events.on_written) {
    events.on_written(id.ring_slot, id.bytes);
  }
}

}  // namespace fabricbench
