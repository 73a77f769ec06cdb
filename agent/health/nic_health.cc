#include "agent/health/nic_health.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>

#include "agent/health/reading_gaps.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/inventory_terms.h"

namespace fabricbench {
namespace {

struct PortCounter {
  // Below the port's folder.
  fs::path file;
  // It stops at the highest value that fits.
  unsigned bits = 64;
};

// A file of sysfs, or the errno that reading it gave.
struct PortAttribute {
  std::string text;
  int error = 0;

  // The kernel makes the same files for every port, and refuses those that the port cannot fill.
  // Older kernels answer "N/A (no PMA)" instead.
  bool is_not_offered() const {
    return error == ENOENT || error == EINVAL || error == ENOSYS || error == EOPNOTSUPP ||
           text.starts_with("N/A");
  }
};

PortAttribute read_port_attribute(const fs::path& path) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> bytes{};
  const ssize_t count = file ? ::read(file.get(), bytes.data(), bytes.size()) : -1;
  if (count < 0) {
    return {.error = errno};
  }
  return {.text = trim({bytes.data(), static_cast<size_t>(count)})};
}

// Gives the gaps apart from the reading, since what they mean depends on the kind of counter.
std::vector<pb::ReadingGap> read_port_counters(const fs::path& folder,
                                               const std::vector<PortCounter>& counters,
                                               pb::HealthReading& reading) {
  pb::HealthReading lacking;
  for (const PortCounter& counter : counters) {
    const std::string name = counter.file.filename();
    const PortAttribute attribute = read_port_attribute(folder / counter.file);
    if (const auto value = to_count(attribute.text)) {
      (*reading.mutable_counters())[name] = *value;
      if (*value == std::numeric_limits<std::uint64_t>::max() >> (64 - counter.bits)) {
        add_gap(lacking, name, pb::GAP_KIND_SATURATED, fmt::format("at {}", *value));
      }
    } else if (attribute.is_not_offered()) {
      add_gap(lacking, name, pb::GAP_KIND_NOT_OFFERED);
    } else {
      add_gap(lacking, name, pb::GAP_KIND_UNREADABLE,
              attribute.error != 0 ? errno_text(attribute.error) : "not a number");
    }
  }
  return to_vector(lacking.gaps());
}

// Those that every port of its kind should have. If none can be had, one gap stands for them all.
void read_standard_counters(const fs::path& folder, const std::vector<PortCounter>& counters,
                            pb::HealthReading& reading) {
  const std::vector<pb::ReadingGap> gaps = read_port_counters(folder, counters, reading);
  const auto is_like_the_first = [&](const pb::ReadingGap& gap) {
    return gap.kind() == gaps.front().kind() && gap.reason() == gaps.front().reason();
  };
  if (gaps.size() == counters.size() && std::ranges::all_of(gaps, is_like_the_first)) {
    add_gap(reading, "counters", gaps.front().kind(), gaps.front().reason());
  } else {
    reading.mutable_gaps()->Add(gaps.begin(), gaps.end());
  }
}

// Each vendor has counters of its own, so one that is absent is no gap.
void read_vendor_counters(const fs::path& folder, const std::vector<PortCounter>& counters,
                          pb::HealthReading& reading) {
  for (const pb::ReadingGap& gap : read_port_counters(folder, counters, reading)) {
    if (gap.kind() != pb::GAP_KIND_NOT_OFFERED) {
      *reading.add_gaps() = gap;
    }
  }
}

// `file` ends in `when_up` for a link that is up. The kernel has no such file for a card that has
// vanished, and refuses it for an interface that was taken down.
void read_link_state(const fs::path& file, std::string_view when_up, pb::HealthReading& reading) {
  const PortAttribute state = read_port_attribute(file);
  if (state.error == 0 || state.is_not_offered()) {
    (*reading.mutable_states())["link"] = state.text.ends_with(when_up) ? "up" : "down";
  } else {
    add_gap(reading, "link", pb::GAP_KIND_UNREADABLE, errno_text(state.error));
  }
}

pb::HealthReading read_interface_health(const fs::path& folder) {
  pb::HealthReading reading;
  read_link_state(folder / "carrier", "1", reading);
  read_standard_counters(folder,
                         {{"carrier_down_count"},
                          {"statistics/rx_errors"},
                          {"statistics/tx_errors"},
                          {"statistics/rx_crc_errors"},
                          {"statistics/rx_dropped"},
                          {"statistics/tx_dropped"}},
                         reading);
  return reading;
}

pb::HealthReading read_rdma_port_health(const fs::path& folder) {
  pb::HealthReading reading;
  read_link_state(folder / "state", ": ACTIVE", reading);
  for (const char* name : {"phys_state", "rate"}) {
    if (const auto state = read_attribute(folder / name)) {
      (*reading.mutable_states())[name] = *state;
    }
  }
  // The widths are those of InfiniBand's PortCounters attribute, from which the kernel reads them.
  read_standard_counters(folder / "counters",
                         {{"symbol_error", 16},
                          {"link_downed", 8},
                          {"link_error_recovery", 8},
                          {"port_rcv_errors", 16},
                          {"port_rcv_remote_physical_errors", 16},
                          {"port_xmit_discards", 16},
                          {"port_xmit_wait", 32},
                          {"local_link_integrity_errors", 4},
                          {"excessive_buffer_overrun_errors", 4}},
                         reading);
  read_vendor_counters(folder / "hw_counters",
                       {{"local_ack_timeout_err"},
                        {"packet_seq_err"},
                        {"out_of_sequence"},
                        {"out_of_buffer"},
                        {"np_cnp_sent"},
                        {"rp_cnp_handled"}},
                       reading);
  return reading;
}

}  // namespace

pb::HealthReading read_nic_health(const fs::path& host_root, const pb::Nic& nic) {
  if (!is_rdma(nic)) {
    return read_interface_health(host_root / "sys/class/net" / nic.name());
  }
  const auto parts = split(nic.name(), ":");
  return read_rdma_port_health(host_root / "sys/class/infiniband" / parts.front() / "ports" /
                               parts.back());
}

}  // namespace fabricbench
