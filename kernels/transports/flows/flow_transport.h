// What verbs and TCP have in common: traffic between two ranks, on routes that labels choose.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/harness/device.h"
#include "kernels/transports/flows/rate_meter.h"
#include "kernels/transports/flows/sockets.h"

namespace fabricbench {

struct PacketCount {
  std::uint32_t sent = 0;
  std::uint32_t lost = 0;
};

// The sending end of one flow.
class FlowSender : public Interface {
 public:
  // As fast as it can. No samples if nothing got through.
  virtual std::vector<RateSample> stream(double duration_s) = 0;
  // Full-size packets on the first label, at no more than that rate. It sends none if it cannot
  // tell which are lost.
  virtual PacketCount count_losses(double gb_per_s, double duration_s) = 0;
  // The time of each round trip of a small message. None if nothing came back.
  virtual std::vector<double> ping_us(double duration_s) = 0;
};

// What the other rank needs to know to connect.
using Offer = std::vector<std::uint64_t>;

// The ports of a label's packets, which with the two addresses decide their route.
struct FlowPorts {
  PortPair data;
  PortPair acknowledgements;
};

// One rank's end. While one rank uses a FlowSender, the other must be in serve().
class FlowTransport : public Interface {
 public:
  virtual Offer offer() const = 0;
  virtual void connect(Address peer, const Offer& offer) = 0;

  // For a flow of the task's plan that this rank sends, or for some of its labels.
  virtual std::unique_ptr<FlowSender> open(std::uint32_t label, std::uint32_t labels) = 0;
  // Receives and checks until `is_done`, which it asks every few milliseconds.
  virtual Mismatches serve(const std::function<bool()>& is_done) = 0;

  // For a flow that this rank sends, and for one that it receives.
  virtual FlowPorts ports_to_peer(std::uint32_t label) const = 0;
  virtual FlowPorts ports_from_peer(std::uint32_t label) const = 0;
  // All that it has sent so far, and sent again.
  virtual std::uint64_t sent_bytes() const = 0;
};

}  // namespace fabricbench
