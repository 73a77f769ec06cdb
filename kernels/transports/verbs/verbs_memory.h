// The registered memory of one end of a verbs probe.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/transports/verbs/verbs_port.h"

namespace fabricbench {

// Data goes from the sender's source slots, which never change, into the receiver's ring of slots.
// There is one source more than the ring has slots, so each lap writes something else into a slot,
// and a write that never landed cannot pass the check.
inline constexpr std::uint32_t kRingSlots = 8;
inline constexpr std::uint32_t kSourceSlots = kRingSlots + 1;
// Every write, and so every slot, is a multiple of this.
inline constexpr size_t kGrainBytes = 8192;
// Packets that count losses each go to a place of their own. This many fit.
inline constexpr std::uint32_t kCountedPackets = 512;

struct MemoryChoice {
  Device* device = nullptr;
  // The device's memory is a GPU's.
  bool is_gpu = false;
  size_t ring_bytes = 0;
  std::uint64_t seed = 0;
};

class VerbsMemory {
 public:
  // GPU memory is registered through dmabuf or else nvidia-peermem. If neither works, it takes host
  // memory. Throws unsupported if that cannot be registered either.
  VerbsMemory(const VerbsPort& port, const MemoryChoice& choice);

  // "host", "dmabuf" or "peermem".
  const std::string& kind() const { return kind_; }
  size_t slot_bytes() const { return slot_bytes_; }
  const ibv_mr& region() const { return *region_; }

  Bytes source(std::uint32_t slot) const { return slot_at(slot); }
  RemoteMemory ring() const;
  // The start of a slot of the ring, against the other end's source slot.
  Mismatches check(std::uint32_t ring_slot, std::uint32_t source_slot, size_t bytes) const;

  // What the other end's counted packets carry, and where ours go. Both are host memory.
  Bytes counted_packet(size_t bytes) const { return packets_.bytes().last(bytes); }
  const ibv_mr& packet_region() const { return *packet_region_; }
  RemoteMemory packet_places() const;
  // How many places have been written since the last call.
  std::uint32_t take_packet_count(size_t packet_bytes) const;

 private:
  Bytes slot_at(std::uint32_t index) const {
    return buffer_.bytes().subspan(index * slot_bytes_, slot_bytes_);
  }
  Pattern pattern_of(std::uint32_t source_slot) const {
    return {.seed = seed_, .rank = source_slot};
  }
  void register_gpu_memory(const VerbsPort& port);

  // Null once the GPU's memory has been given up for the host's.
  Device* device_;
  std::uint64_t seed_;
  size_t slot_bytes_;
  std::string kind_ = "host";
  Buffer buffer_;
  Buffer packets_;
  VerbsOwner<ibv_mr> region_;
  VerbsOwner<ibv_mr> packet_region_;
};

}  // namespace fabricbench
