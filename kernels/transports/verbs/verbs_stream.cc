#include "kernels/transports/verbs/verbs_stream.h"

#include <algorithm>
#include <array>

#include "common/clock/clock.h"
#include "common/units.h"

namespace fabricbench {
namespace {

// What is in flight is what the link carries in this time. That is far more than a round trip, and
// still fits the buffers of a slow link that drops what overflows.
constexpr double kWindowS = 0.002;
constexpr size_t kSmallestWindowBytes = 64 * kKiB;
constexpr size_t kLargestWindowBytes = 16 * kMiB;
constexpr size_t kWritesPerWindow = 8;
constexpr size_t kLargestWriteBytes = 256 * kKiB;
constexpr double kWaitS = 0.002;

class WriteStream {
 public:
  WriteStream(VerbsLink& link, const std::vector<size_t>& lanes, Checking checking,
              double duration_s)
      : link_(link),
        lanes_(lanes),
        checking_(checking),
        duration_s_(duration_s),
        meter_(duration_s),
        smallest_window_bytes_(std::max(kSmallestWindowBytes, 2 * lanes.size() * kGrainBytes)),
        window_bytes_(smallest_window_bytes_) {}

  std::vector<RateSample> run() {
    while (elapsed_s() < duration_s_ && is_alive()) {
      fill_window();
      wait();
    }
    resume();
    std::vector<RateSample> samples = meter_.finish(progress());
    have_the_rest_checked();
    return samples;
  }

 private:
  struct Slot {
    std::uint32_t source = 0;
    size_t posted_bytes = 0;
    size_t written_bytes = 0;
    // No more will be posted into it in this lap.
    bool is_closed = false;
  };

  double elapsed_s() const { return seconds_since(start_); }
  StreamProgress progress() const {
    return {.bytes = written_bytes_, .elapsed_s = elapsed_s(), .paused_s = paused_s_};
  }

  bool is_alive() const {
    return seconds_since(last_completion_) < kDeadFlowPatienceS &&
           std::ranges::none_of(lanes_, [&](size_t lane) { return link_.lanes()[lane].is_dead; });
  }

  void fill_window() {
    if (is_draining_ && unchecked_slots_ == 0) {
      is_draining_ = false;
      resume();
    }
    const size_t write_bytes = std::clamp(
        window_bytes_ / std::max(kWritesPerWindow, 2 * lanes_.size()) / kGrainBytes * kGrainBytes,
        kGrainBytes, kLargestWriteBytes);
    while (!is_draining_ && in_flight_bytes_ < window_bytes_ && has_room_to_post()) {
      if (offset_ == 0 && !open_slot()) {
        is_draining_ = true;
        break;
      }
      post(write_bytes);
    }
    if (is_draining_ && in_flight_bytes_ == 0 && !paused_at_) {
      paused_at_ = Clock::now();
    }
  }

  void resume() {
    if (paused_at_) {
      paused_s_ += seconds_since(*paused_at_);
      paused_at_.reset();
    }
  }

  // False if the receiver has yet to check what is there.
  bool open_slot() {
    const std::uint32_t ring_slot = slot_number_ % kRingSlots;
    if (checking_ == Checking::last_lap) {
      // Laps may overtake each other on different lanes, so all of them write the same.
      slots_.at(ring_slot).source = ring_slot;
      return true;
    }
    if (is_unchecked_.at(ring_slot)) {
      return false;
    }
    is_unchecked_.at(ring_slot) = true;
    ++unchecked_slots_;
    slots_.at(ring_slot) = {.source = slot_number_ % kSourceSlots};
    return true;
  }

  size_t least_busy_lane() const {
    return std::ranges::min(lanes_, {}, [&](size_t lane) { return link_.lanes()[lane].pending; });
  }

  // Some room is kept for messages.
  bool has_room_to_post() const {
    return link_.lanes()[least_busy_lane()].pending < kSendQueueDepth - (2 * kRingSlots);
  }

  void post(size_t most_bytes) {
    const std::uint32_t ring_slot = slot_number_ % kRingSlots;
    Slot& slot = slots_.at(ring_slot);
    const size_t bytes = std::min(most_bytes, link_.slot_bytes() - offset_);
    link_.write(least_busy_lane(), slot.source, ring_slot, offset_, bytes);
    in_flight_bytes_ += bytes;
    offset_ += bytes;
    slot.posted_bytes = std::max(slot.posted_bytes, offset_);
    if (offset_ == link_.slot_bytes()) {
      slot.is_closed = true;
      offset_ = 0;
      ++slot_number_;
    }
  }

  void wait() {
    const LinkEvents events{
        .on_written = [&](std::uint32_t ring_slot, size_t bytes) { count(ring_slot, bytes); },
        .on_message =
            [&](size_t /*lane*/, const Message& reply) {
              if (std::exchange(is_unchecked_.at(reply.ring_slot), false)) {
                --unchecked_slots_;
              }
            }};
    if (link_.wait(kWaitS, events)) {
      last_completion_ = Clock::now();
      meter_.observe(progress());
      fit_window();
    }
  }

  void count(std::uint32_t ring_slot, size_t bytes) {
    in_flight_bytes_ -= bytes;
    written_bytes_ += static_cast<double>(bytes);
    Slot& slot = slots_.at(ring_slot);
    slot.written_bytes += bytes;
    if (checking_ == Checking::every_byte && slot.is_closed &&
        slot.written_bytes == slot.posted_bytes) {
      ask_to_check(ring_slot);
    }
  }

  void ask_to_check(std::uint32_t ring_slot) {
    const Slot& slot = slots_.at(ring_slot);
    link_.send(least_busy_lane(),
               {.kind = MessageKind::slot_is_written,
                .ring_slot = ring_slot,
                .source_slot = slot.source,
                .count = static_cast<std::uint32_t>(slot.posted_bytes / kGrainBytes)});
  }

  void fit_window() {
    const StreamProgress now = progress();
    const double busy_s = (now.elapsed_s - fitted_.elapsed_s) - (now.paused_s - fitted_.paused_s);
    if (busy_s >= kWindowS && !paused_at_) {
      const auto bytes = static_cast<size_t>((now.bytes - fitted_.bytes) * kWindowS / busy_s);
      window_bytes_ = std::clamp(bytes, smallest_window_bytes_, kLargestWindowBytes);
      fitted_ = now;
    }
  }

  void have_the_rest_checked() {
    while (in_flight_bytes_ > 0 && is_alive()) {
      wait();
    }
    if (checking_ == Checking::last_lap) {
      for (std::uint32_t ring_slot = 0; ring_slot < kRingSlots && is_alive(); ++ring_slot) {
        is_unchecked_.at(ring_slot) = true;
        ++unchecked_slots_;
        ask_to_check(ring_slot);
      }
    } else if (offset_ > 0 && is_alive()) {
      ask_to_check(slot_number_ % kRingSlots);
    }
    if (offset_ > 0) {
      ++slot_number_;
    }
    while (unchecked_slots_ > 0 && is_alive()) {
      wait();
    }
    if (!is_alive()) {
      for (const size_t lane : lanes_) {
        link_.give_up(lane);
      }
    }
  }

  VerbsLink& link_;
  const std::vector<size_t>& lanes_;
  Checking checking_;
  double duration_s_;
  RateMeter meter_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_completion_ = start_;

  std::array<Slot, kRingSlots> slots_{};
  std::array<bool, kRingSlots> is_unchecked_{};
  std::uint32_t unchecked_slots_ = 0;
  std::uint32_t& slot_number_ = link_.slot_number();
  size_t offset_ = 0;

  size_t smallest_window_bytes_;
  size_t window_bytes_;
  StreamProgress fitted_;
  size_t in_flight_bytes_ = 0;
  double written_bytes_ = 0;
  // The ring is full, and nothing is posted until it is empty.
  bool is_draining_ = false;
  std::optional<Clock::time_point> paused_at_;
  double paused_s_ = 0;
};

}  // namespace

std::vector<RateSample> stream_writes(VerbsLink& link, const std::vector<size_t>& lanes,
                                      Checking checking, double duration_s) {
  return WriteStream(link, lanes, checking, duration_s).run();
}

}  // namespace fabricbench
