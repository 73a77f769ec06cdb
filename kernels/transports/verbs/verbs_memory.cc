#include "kernels/transports/verbs/verbs_memory.h"

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "common/units.h"
#include "kernels/harness/host_memory.h"

namespace fabricbench {
namespace {

// A multiple of every page size of hosts and GPUs that a registration may have to be aligned to.
constexpr size_t kSlotGrainBytes = 64 * kKiB;
constexpr std::byte kArrived{0xa5};

VerbsOwner<ibv_mr> require_registered(const VerbsPort& port, Bytes bytes) {
  auto region = port.register_memory(bytes);
  if (!region) {
    const std::string cause = errno_text();
    fail(ErrorKind::unsupported, "cannot register {} for RDMA: {}; raise the memlock limit",
         format_bytes(static_cast<double>(bytes.size())), cause);
  }
  return region;
}

RemoteMemory remote(Bytes bytes, const ibv_mr& region) {
  return {.address = reinterpret_cast<std::uintptr_t>(bytes.data()), .key = region.rkey};
}

}  // namespace

VerbsMemory::VerbsMemory(const VerbsPort& port, const MemoryChoice& choice)
    : device_(choice.device),
      seed_(choice.seed),
      slot_bytes_(std::max<size_t>(1, choice.ring_bytes / kRingSlots / kSlotGrainBytes) *
                  kSlotGrainBytes),
      buffer_(device_->allocate((kSourceSlots + kRingSlots) * slot_bytes_, Memory::device)),
      packets_(allocate_host((kCountedPackets + 1) * bytes_of(port.address().mtu))),
      region_(nullptr, verbs().dereg_mr),
      packet_region_(require_registered(port, packets_.bytes())) {
  if (choice.is_gpu) {
    register_gpu_memory(port);
    if (!region_) {
      device_ = nullptr;
      buffer_ = allocate_host(buffer_.bytes().size());
    }
  }
  if (!region_) {
    region_ = require_registered(port, buffer_.bytes());
  }
  for (std::uint32_t slot = 0; slot < kSourceSlots + kRingSlots; ++slot) {
    if (device_ != nullptr) {
      device_->fill(slot_at(slot), pattern_of(slot));
    } else {
      host_fill(slot_at(slot), pattern_of(slot));
    }
  }
  if (device_ != nullptr) {
    device_->synchronize();
  }
  std::ranges::fill(packets_.bytes(), std::byte{0});
  std::ranges::fill(counted_packet(bytes_of(port.address().mtu)), kArrived);
}

void VerbsMemory::register_gpu_memory(const VerbsPort& port) {
  if (const FileDescriptor dmabuf(device_->export_dmabuf(buffer_.bytes()).value_or(-1)); dmabuf) {
    region_ = port.register_dmabuf(dmabuf.get(), buffer_.bytes());
  }
  if (region_) {
    kind_ = "dmabuf";
    return;
  }
  region_ = port.register_memory(buffer_.bytes());
  if (region_) {
    kind_ = "peermem";
  }
}

RemoteMemory VerbsMemory::ring() const { return remote(slot_at(kSourceSlots), *region_); }

Mismatches VerbsMemory::check(std::uint32_t ring_slot, std::uint32_t source_slot,
                              size_t bytes) const {
  const Bytes received = slot_at(kSourceSlots + ring_slot).first(std::min(bytes, slot_bytes_));
  return device_ != nullptr ? device_->compare(received, pattern_of(source_slot), Scan::read_only)
                            : host_compare(received, pattern_of(source_slot));
}

RemoteMemory VerbsMemory::packet_places() const {
  return remote(packets_.bytes(), *packet_region_);
}

std::uint32_t VerbsMemory::take_packet_count(size_t packet_bytes) const {
  std::uint32_t count = 0;
  for (std::uint32_t place = 0; place < kCountedPackets; ++place) {
    if (std::exchange(packets_.bytes()[place * packet_bytes], std::byte{0}) == kArrived) {
      ++count;
    }
  }
  return count;
}

}  // namespace fabricbench
