// The queue pairs between the two ends of a verbs probe, and the messages that they exchange.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "common/names.h"
#include "kernels/transports/flows/flow_transport.h"
#include "kernels/transports/verbs/verbs_memory.h"

namespace fabricbench {

// The receiver answers each of the other three with a reply.
enum class MessageKind : std::uint8_t { reply, slot_is_written, ping, count_packets };

// It fits the 32 bits of immediate data.
struct Message {
  MessageKind kind = MessageKind::reply;
  std::uint32_t ring_slot = 0;
  std::uint32_t source_slot = 0;
  // The grains that were written, or in a reply the packets that were counted.
  std::uint32_t count = 0;
};

// One queue pair. Both ends have the same lanes, in the same order.
struct Lane {
  bool is_outgoing = false;
  std::uint32_t label = 0;
  // An unreliable connection, which repeats nothing and so shows what is lost.
  bool counts_losses = false;
  // Null for one that counts losses, if either NIC has no such connections.
  VerbsOwner<ibv_qp> queue_pair;
  // Writes and messages that have been posted, and have not completed.
  std::uint32_t pending = 0;
  bool is_dead = false;
};

// What wait() has seen. A lane that gets nothing through is marked dead, and gives no event.
struct LinkEvents {
  std::function<void(std::uint32_t ring_slot, size_t bytes)> on_written;
  std::function<void(size_t lane, const Message&)> on_message;
};

class VerbsLink {
 public:
  // `is_first` says whether this end sends the plan's forward flows.
  VerbsLink(const std::string& port, const MemoryChoice& memory, const pb::FlowPlan& plan,
            bool is_first);

  Offer offer() const;
  void connect(const Offer& offer);
  Conditions conditions() const;

  const VerbsMemory& memory() const { return memory_; }
  const std::vector<Lane>& lanes() const { return lanes_; }
  // What both ends can take.
  size_t slot_bytes() const { return std::min(memory_.slot_bytes(), peer_slot_bytes_); }
  size_t packet_bytes() const { return bytes_of(std::min(port_.address().mtu, peer_.mtu)); }
  std::uint64_t sent_bytes() const { return sent_bytes_; }

  // Counts the slots that all streams have written, so that a stream's first lap differs from the
  // last lap of the one before.
  std::uint32_t& slot_number() { return slot_number_; }

  // The same range of one of our source slots and of one of the other end's ring slots.
  void write(size_t lane, std::uint32_t source_slot, std::uint32_t ring_slot, size_t offset,
             size_t bytes);
  void write_counted_packet(size_t lane, std::uint32_t place);
  void send(size_t lane, const Message& message);
  void give_up(size_t lane);

  // False if nothing completed in that time.
  bool wait(double timeout_s, const LinkEvents& events);

 private:
  void add_lane(bool is_outgoing, std::uint32_t label, ibv_qp_type type);
  void handle(const ibv_wc& completion, const LinkEvents& events);

  VerbsPort port_;
  VerbsMemory memory_;
  std::vector<Lane> lanes_;
  PortAddress peer_;
  RemoteMemory peer_ring_;
  RemoteMemory peer_packet_places_;
  size_t peer_slot_bytes_ = 0;
  std::uint64_t sent_bytes_ = 0;
  std::uint32_t slot_number_ = 0;
};

}  // namespace fabricbench
