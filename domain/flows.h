// What the planner, the workers and the analysis must agree on about flows, beyond flows.proto.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/names.h"

namespace fabricbench {

// Where a TCP flow goes, unless another program has taken that port. A route holds only for the
// ports that it was traced with.
inline constexpr std::uint16_t kProbePort = 7471;
inline constexpr std::uint16_t kRocePort = 4791;

// The labels whose source ports lie above those that Linux gives to other connections.
inline constexpr std::uint32_t kFirstLabel = 11848;
inline constexpr std::uint32_t kLabelCount = 16384 - kFirstLabel;

// RoCE v2 defines this for flow labels under 16,384. TCP flows follow it.
inline std::uint16_t source_port_of(std::uint32_t label) {
  return static_cast<std::uint16_t>(49152 + label);
}

// No transport takes longer to give up on a flow that gets nothing through.
inline constexpr double kDeadFlowPatienceS = 3;
// How long a task that only traces may wait for switches that limit their answers.
double trace_patience_s(const pb::Controls& controls);
// How long each label of a sweep is measured.
double sweep_slice_s(const pb::Controls& controls, std::uint32_t labels);
// A sweep repeats the labels that suffered up to this many times.
inline constexpr int kSweepRepeats = 3;

// It needs no collective library, and takes a flow label.
inline bool is_direct(pb::ProbeTransport transport) {
  return transport == pb::PROBE_TRANSPORT_VERBS || transport == pb::PROBE_TRANSPORT_TCP;
}
pb::ProbeTransport library_transport(pb::Backend backend);

inline bool only_traces(const pb::FlowPlan& plan) {
  return plan.pattern() == pb::FLOW_PATTERN_TRACE;
}

// Verbs send from the rank's device, which on a GPU node is the rail's GPU. TCP and traces use
// none.
inline bool uses_device_memory(pb::ProbeTransport transport, const pb::FlowPlan& plan) {
  return transport == pb::PROBE_TRANSPORT_VERBS && !only_traces(plan);
}

inline bool is_dead(const pb::FlowResult& flow) { return flow.gb_per_s() == 0; }
// Its median rate or, if it stalled, its mean.
double standing_gb_per_s(const pb::FlowResult& flow);
// It lost more packets than a healthy path does.
bool is_lossy(const pb::FlowResult& flow);
// 0 if loss was not measured.
double loss_percent(const pb::FlowResult& flow);

// An IPv4 address, in the host's byte order.
using Address = std::uint32_t;
inline constexpr Address kNoAddress = 0;

// kNoAddress for anything but dotted decimal.
Address parse_address(std::string_view text);
std::string format_address(Address address);

struct InterfaceAddress {
  Address address = kNoAddress;
  int prefix_bits = 32;

  // The same for all hosts that reach each other without a router.
  Address subnet() const;
};
// Nothing for a rail that has none.
std::optional<InterfaceAddress> address_of(const pb::Rail& rail);

// The address from which each switch answered; kNoAddress for one that did not.
using Hops = std::vector<Address>;

// Replaces the vector's contents, so that a caller in a loop can reuse its memory.
void parse_hops(std::string_view route, Hops& hops);
std::string format_hops(const Hops& hops);
// They are equally long, and no switch answered otherwise in one than in the other.
bool may_be_same_route(const Hops& one, const Hops& other);

}  // namespace fabricbench
