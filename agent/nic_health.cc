#include "agent/nic_health.h"

#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

void read_counters(const fs::path& folder, std::initializer_list<const char*> names,
                   pb::HealthReading& reading) {
  for (const char* name : names) {
    // A port without a management agent reads "N/A (no PMA)".
    if (const auto value = to_count(read_attribute(folder / name).value_or(""))) {
      (*reading.mutable_counters())[name] = *value;
    }
  }
}

}  // namespace

pb::HealthReading read_nic_health(const fs::path& host_root, const pb::Nic& nic) {
  pb::HealthReading reading;
  auto& states = *reading.mutable_states();
  if (!is_rdma(nic)) {
    const fs::path folder = host_root / "sys/class/net" / nic.name();
    states["link"] = read_attribute(folder / "carrier") == "1" ? "up" : "down";
    read_counters(folder, {"carrier_down_count"}, reading);
    read_counters(folder / "statistics",
                  {"rx_errors", "tx_errors", "rx_crc_errors", "rx_dropped", "tx_dropped"}, reading);
    return reading;
  }
  const auto parts = split(nic.name(), ":");
  const fs::path device = host_root / "sys/class/infiniband" / parts.front();
  const fs::path folder = device / "ports" / parts.back();
  states["link"] =
      read_attribute(folder / "state").value_or("").ends_with(": ACTIVE") ? "up" : "down";
  for (const char* name : {"phys_state", "rate"}) {
    if (const auto state = read_attribute(folder / name)) {
      states[name] = *state;
    }
  }
  read_counters(folder / "counters",
                {"symbol_error", "link_downed", "link_error_recovery", "port_rcv_errors",
                 "port_rcv_remote_physical_errors", "port_xmit_discards", "port_xmit_wait",
                 "local_link_integrity_errors", "excessive_buffer_overrun_errors"},
                reading);
  read_counters(folder / "hw_counters",
                {"local_ack_timeout_err", "packet_seq_err", "out_of_sequence", "out_of_buffer",
                 "np_cnp_sent", "rp_cnp_handled"},
                reading);
  return reading;
}

}  // namespace fabricbench
