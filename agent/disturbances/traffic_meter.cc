#include "agent/disturbances/traffic_meter.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "agent/rails/network.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

// Of Ethernet, IPv4 and TCP with timestamps. RoCE's are about as long, and InfiniBand's shorter.
constexpr double kPacketHeaderBytes = 66;
// Assumed where packets are not counted.
constexpr double kUsualPacketBytes = 1500;
// InfiniBand's data counters count words.
constexpr double kInfinibandWordBytes = 4;

// The sum of those that can be read.
std::optional<double> sum_of_counters(const fs::path& folder,
                                      std::initializer_list<const char*> names) {
  std::optional<double> sum;
  for (const char* name : names) {
    if (const auto count = to_count(read_attribute(folder / name).value_or(""))) {
      sum = sum.value_or(0) + static_cast<double>(*count);
    }
  }
  return sum;
}

std::optional<double> without_headers(std::optional<double> bytes, std::optional<double> packets) {
  if (!bytes) {
    return std::nullopt;
  }
  return *bytes - (kPacketHeaderBytes * packets.value_or(*bytes / kUsualPacketBytes));
}

// /proc/net/dev follows the reader into a network namespace. /sys shows the one it was mounted in.
std::optional<double> interface_bytes(const fs::path& host_root, const std::string& name) {
  for (const auto& line : split(read_attribute(host_root / "proc/net/dev").value_or(""), "\n")) {
    if (!line.starts_with(name + ":")) {
      continue;
    }
    // Eight columns for what was received and eight for what was sent: bytes, packets ...
    const auto columns = words(line.substr(name.size() + 1));
    const auto both_ways = [&](size_t column) {
      return to_finite_number(columns[column]).value_or(0) +
             to_finite_number(columns[column + 8]).value_or(0);
    };
    if (columns.size() >= 10) {
      return without_headers(both_ways(0), both_ways(1));
    }
  }
  const fs::path statistics = host_root / "sys/class/net" / name / "statistics";
  return without_headers(sum_of_counters(statistics, {"rx_bytes", "tx_bytes"}),
                         sum_of_counters(statistics, {"rx_packets", "tx_packets"}));
}

std::optional<double> rdma_port_bytes(const fs::path& port) {
  if (const auto data = sum_of_counters(port / "counters", {"port_rcv_data", "port_xmit_data"})) {
    return without_headers(
        kInfinibandWordBytes * *data,
        sum_of_counters(port / "counters", {"port_rcv_packets", "port_xmit_packets"}));
  }
  // EFA has only these.
  return without_headers(sum_of_counters(port / "hw_counters", {"rx_bytes", "tx_bytes"}),
                         sum_of_counters(port / "hw_counters", {"rx_pkts", "tx_pkts"}));
}

}  // namespace

TrafficMeter::TrafficMeter(fs::path host_root, std::vector<pb::Nic> nics)
    : host_root_(std::move(host_root)), nics_(std::move(nics)), last_(read_totals()) {}

TrafficMeter::Totals TrafficMeter::read_totals() const {
  Totals totals;
  const auto add = [&](std::optional<double> bytes) {
    if (bytes) {
      totals.bytes += *bytes;
      ++totals.nics_read;
    }
  };
  for (const pb::Nic& nic : nics_) {
    if (!is_rdma(nic)) {
      add(interface_bytes(host_root_, nic.name()));
      continue;
    }
    const auto names = split(nic.name(), ":");
    const fs::path port =
        host_root_ / "sys/class/infiniband" / names.front() / "ports" / names.back();
    add(rdma_port_bytes(port));
    totals.retransmissions +=
        sum_of_counters(
            port / "hw_counters",
            {"packet_seq_err", "local_ack_timeout_err", "out_of_sequence", "retrans_pkts",
             "completer_retry_err", "out_of_seq_request", "duplicate_request"})
            .value_or(0);
    // A RoCE port shares its wire with an Ethernet interface, which counts all that is not RDMA.
    if (nic.kind() == "roce") {
      if (const auto interface = read_attribute(port / "gid_attrs/ndevs/0")) {
        add(interface_bytes(host_root_, *interface));
      }
    }
  }
  return totals;
}

std::optional<Traffic> TrafficMeter::take(const std::vector<pid_t>& workers) {
  if (nics_.empty()) {
    return std::nullopt;
  }
  // The NICs go first, so that what is sent between the two readings cannot look foreign.
  const Totals before = std::exchange(last_, read_totals());
  const SocketBytes sockets_before = std::exchange(last_sockets_, read_socket_bytes(workers));
  if (last_.nics_read == 0 || last_.nics_read != before.nics_read) {
    return std::nullopt;
  }
  const auto is_open = [&](const auto& socket) { return last_sockets_.contains(socket.first); };
  Traffic traffic{.bytes = last_.bytes - before.bytes,
                  .sockets_are_complete =
                      !last_sockets_.empty() && std::ranges::all_of(sockets_before, is_open),
                  .retransmitted = last_.retransmissions > before.retransmissions};
  for (const auto& [inode, bytes] : last_sockets_) {
    traffic.socket_bytes +=
        static_cast<double>(bytes) - static_cast<double>(lookup(sockets_before, inode).value_or(0));
  }
  return traffic;
}

std::vector<pb::Nic> nics_of_task(const pb::Inventory& inventory, const std::string& pinned) {
  std::vector<pb::Nic> nics;
  for (const std::string& name : ports_of_rails(inventory, pinned)) {
    // A stale /sys does not list the interfaces of the agent's own network namespace.
    pb::Nic unlisted;
    unlisted.set_name(name);
    nics.push_back(find_nic(inventory, name).value_or(unlisted));
  }
  return nics;
}

}  // namespace fabricbench
