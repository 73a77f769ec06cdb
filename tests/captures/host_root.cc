#include "tests/captures/host_root.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <pugixml.hpp>

#include "common/error.h"
#include "common/text.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

constexpr const char* kAmazonVendor = "0x1d0f";

fs::path rdma_folder(const fs::path& root) { return root / "sys/class/infiniband"; }

void write_attribute(const fs::path& file, const std::string& value) {
  if (!value.empty()) {
    write_text(file, value + "\n");
  }
}

// Relative, as sysfs's own links are, so that the root can be moved.
void link_to(const fs::path& target, const fs::path& link) {
  fs::create_directories(link.parent_path());
  fs::remove(link);
  fs::create_directory_symlink(fs::relative(target, link.parent_path()), link);
}

// ibstat's 0xa088c20300adeab8 is a088:c203:00ad:eab8 in sysfs.
std::string sysfs_guid(const std::string& guid) {
  if (guid.empty()) {
    return "";
  }
  const std::string digits = fmt::format("{:016x}", std::stoull(guid, nullptr, 16));
  return join({digits.substr(0, 4), digits.substr(4, 4), digits.substr(8, 4), digits.substr(12)},
              ":");
}

std::string sysfs_state(const std::string& state) {
  static const std::map<std::string, std::string> kStates = {
      {"Down", "1: DOWN"},     {"Initializing", "2: INIT"}, {"Armed", "3: ARMED"},
      {"Active", "4: ACTIVE"}, {"Polling", "2: Polling"},   {"Disabled", "3: Disabled"},
      {"LinkUp", "5: LinkUp"}};
  return kStates.contains(state) ? kStates.at(state) : state;
}

// Puts one "key: value" line of ibstat into the port that it describes.
void read_ibstat_field(const std::string& line, RdmaPort& port) {
  static const std::map<std::string, std::string RdmaPort::*> kFields = {
      {"CA type", &RdmaPort::card},         {"Firmware version", &RdmaPort::firmware},
      {"Node GUID", &RdmaPort::guid},       {"System image GUID", &RdmaPort::system_guid},
      {"State", &RdmaPort::state},          {"Physical state", &RdmaPort::physical_state},
      {"Rate", &RdmaPort::rate_gbit_per_s}, {"Link layer", &RdmaPort::link_layer}};
  const auto pieces = split(line, ":");
  if (const auto field = kFields.find(pieces.front()); field != kFields.end()) {
    port.*field->second = pieces.back();
  }
}

PciDevice gpu_device(const std::string& address, std::vector<std::string> bridges, int numa_node) {
  return {.address = address,
          .bridges = std::move(bridges),
          .class_code = "0x030200",
          .vendor = "0x10de",
          .device_id = "0x2330",
          .numa_node = numa_node};
}

// Lays out the ports of one <pci> element that is a NIC. Each <net> is a function of the card.
void lay_out_topology_nic(const fs::path& root, const pugi::xml_node& element, PciDevice device) {
  const bool is_efa = device.vendor == kAmazonVendor;
  const auto count_so_far = [&] { return list_directory(rdma_folder(root)).size(); };
  std::vector<std::string> names;
  for (const pugi::xml_node& net : element.child("nic").children("net")) {
    names.emplace_back(net.attribute("name").value());
  }
  if (names.empty()) {
    names.push_back(fmt::format("{}{}", is_efa ? "rdmap" : "mlx5_ib", count_so_far()));
  }
  for (const std::string& name : names) {
    RdmaPort port{.device = name,
                  .guid = fmt::format("{:x}", count_so_far() + 1),
                  .rate_gbit_per_s = std::to_string(400 / names.size()),
                  .link_layer = device.class_code == "0x020700" ? "InfiniBand" : "Ethernet"};
    if (is_efa) {
      port.card = "";
      port.rate_gbit_per_s = "100";
      port.link_layer = "Unknown";
    }
    lay_out_port(root, port);
    lay_out_pci_device(root, device);
    plug_in(root, name, device.address);
    ++device.address.back();
  }
}

}  // namespace

std::optional<fs::path> node_captures() {
  const fs::path folder = fs::path(SOURCE_DIR) / "../shared/data/nodes";
  return fs::is_directory(folder) ? std::optional(folder) : std::nullopt;
}

std::vector<RdmaPort> parse_ibstat(const std::string& text) {
  std::vector<RdmaPort> ports;
  for (const std::string& line : split(text, "\n")) {
    if (line.starts_with("CA '")) {
      ports.push_back({.device = split(line, "'").at(1), .card = "", .physical_state = ""});
    } else if (ports.empty()) {
      continue;
    } else if (line.starts_with("Port ") && line.ends_with(':')) {
      // A further port shares what was said of its card.
      const int number = std::stoi(words(line).back());
      if (number > 1) {
        ports.push_back(ports.back());
      }
      ports.back().number = number;
    } else {
      read_ibstat_field(line, ports.back());
    }
  }
  if (ports.empty()) {
    fail(ErrorKind::bad_input, "the ibstat output names no adapter");
  }
  return ports;
}

void lay_out_port(const fs::path& root, const RdmaPort& port) {
  const fs::path device = rdma_folder(root) / port.device;
  write_attribute(device / "hca_type", port.card);
  write_attribute(device / "fw_ver", port.firmware);
  write_attribute(device / "node_guid", sysfs_guid(port.guid));
  write_attribute(device / "sys_image_guid", sysfs_guid(port.system_guid));
  const fs::path folder = device / "ports" / std::to_string(port.number);
  write_attribute(folder / "state", sysfs_state(port.state));
  write_attribute(folder / "phys_state", sysfs_state(port.physical_state));
  write_attribute(folder / "rate", port.rate_gbit_per_s + " Gb/sec (4X)");
  write_attribute(folder / "link_layer", port.link_layer);
  // ibstat prints no counters, but every real port has them.
  for (const char* counter :
       {"symbol_error", "link_downed", "link_error_recovery", "port_rcv_errors",
        "port_rcv_remote_physical_errors", "port_xmit_discards", "port_xmit_wait",
        "local_link_integrity_errors", "excessive_buffer_overrun_errors", "port_xmit_data",
        "port_rcv_data"}) {
    write_attribute(folder / "counters" / counter, "0");
  }
}

void lay_out_ibstat(const fs::path& root, const std::string& text) {
  for (const RdmaPort& port : parse_ibstat(text)) {
    lay_out_port(root, port);
  }
}

void lay_out_sysfs_archive(const fs::path& root, const fs::path& archive) {
  fs::create_directories(rdma_folder(root));
  const Finished tar = Process({"tar", "--extract", "--no-same-owner", "--strip-components=1",
                                "--file", archive, "--directory", rdma_folder(root)},
                               {}, root / "tar")
                           .wait();
  if (tar.exit_code != 0) {
    fail(ErrorKind::bad_input, "cannot unpack {}: {}", archive.string(), tar.err);
  }
}

void take_port_down(const fs::path& root, const std::string& device, int number) {
  const fs::path folder = rdma_folder(root) / device / "ports" / std::to_string(number);
  if (!fs::exists(folder)) {
    fail(ErrorKind::bad_input, "there is no port {}:{}", device, number);
  }
  write_attribute(folder / "state", sysfs_state("Down"));
  write_attribute(folder / "phys_state", sysfs_state("Polling"));
  write_attribute(folder / "rate", "40 Gb/sec (4X QDR)");
}

void remove_rdma_device(const fs::path& root, const std::string& device) {
  if (const fs::path link = rdma_folder(root) / device / "device"; fs::is_symlink(link)) {
    const fs::path function = fs::canonical(link);
    fs::remove(root / "sys/bus/pci/devices" / function.filename());
    fs::remove_all(function);
  }
  if (fs::remove_all(rdma_folder(root) / device) == 0) {
    fail(ErrorKind::bad_input, "there is no device {}", device);
  }
}

fs::path lay_out_pci_device(const fs::path& root, const PciDevice& device) {
  // A root bus is named after the domain and bus of what sits on it.
  const std::string& top = device.bridges.empty() ? device.address : device.bridges.front();
  fs::path folder = root / "sys/devices" / ("pci" + top.substr(0, top.rfind(':')));
  for (const std::string& bridge : device.bridges) {
    folder /= bridge;
  }
  folder /= device.address;
  write_attribute(folder / "class", device.class_code);
  write_attribute(folder / "vendor", device.vendor);
  write_attribute(folder / "device", device.device_id);
  write_attribute(folder / "numa_node", std::to_string(device.numa_node));
  link_to(folder, root / "sys/bus/pci/devices" / device.address);
  return folder;
}

void plug_in(const fs::path& root, const std::string& rdma_device, const std::string& pci_address) {
  const fs::path function = root / "sys/bus/pci/devices" / pci_address;
  if (!fs::exists(function) || !fs::exists(rdma_folder(root) / rdma_device)) {
    fail(ErrorKind::bad_input, "{} or {} has not been laid out", rdma_device, pci_address);
  }
  link_to(fs::canonical(function), rdma_folder(root) / rdma_device / "device");
}

std::vector<std::string> lay_out_pci_tree(
    const fs::path& root, const std::vector<std::vector<std::string>>& devices_by_gpu,
    std::vector<std::string> gpu_addresses) {
  // Bridges and NICs are in domains of their own, so that they take no GPU's address.
  std::vector<std::string> unplaced = list_directory(rdma_folder(root));
  for (size_t gpu = 0; gpu < devices_by_gpu.size(); ++gpu) {
    if (gpu == gpu_addresses.size()) {
      gpu_addresses.push_back(fmt::format("0000:{:02x}:00.0", 0x10 + gpu));
    }
    const int numa_node = 2 * gpu < devices_by_gpu.size() ? 0 : 1;
    const auto bridges_to = [&](size_t slot) {
      return std::vector{fmt::format("00a0:{:02x}:01.0", gpu), fmt::format("00a1:{:02x}:00.0", gpu),
                         fmt::format("00a2:{:02x}:{:02x}.0", gpu, slot)};
    };
    lay_out_pci_device(root, gpu_device(gpu_addresses[gpu], bridges_to(0), numa_node));
    size_t slot = 0;
    for (const std::string& name : devices_by_gpu[gpu]) {
      const std::string address = fmt::format("00a3:{:02x}:{:02x}.0", gpu, ++slot);
      lay_out_pci_device(root,
                         {.address = address, .bridges = bridges_to(slot), .numa_node = numa_node});
      plug_in(root, name, address);
      std::erase(unplaced, name);
    }
  }
  for (size_t i = 0; i < unplaced.size(); ++i) {
    const std::string address = fmt::format("00b1:{:02x}:00.0", i);
    lay_out_pci_device(root, {.address = address, .bridges = {fmt::format("00b0:{:02x}:01.0", i)}});
    plug_in(root, unplaced[i], address);
  }
  return gpu_addresses;
}

std::vector<std::string> lay_out_nccl_topology(const fs::path& root, const std::string& xml,
                                               PciView view) {
  pugi::xml_document document;
  if (const auto parsed = document.load_string(xml.c_str()); !parsed) {
    fail(ErrorKind::bad_input, "the topology is not XML: {}", parsed.description());
  }
  std::vector<std::string> gpus;
  for (const pugi::xpath_node& found : document.select_nodes("//pci[not(pci)]")) {
    const pugi::xml_node element = found.node();
    PciDevice device{.address = to_lower(element.attribute("busid").value()),
                     .class_code = element.attribute("class").value(),
                     .vendor = element.attribute("vendor").as_string("0x15b3"),
                     .device_id = element.attribute("device").as_string("0x1021")};
    pugi::xml_node above = element.parent();
    for (; std::string_view(above.name()) == "pci"; above = above.parent()) {
      if (view == PciView::nested) {
        device.bridges.insert(device.bridges.begin(), to_lower(above.attribute("busid").value()));
      }
    }
    device.numa_node = above.attribute("numaid").as_int();
    if (device.class_code.starts_with("0x03")) {
      gpus.push_back(device.address);
      lay_out_pci_device(root, gpu_device(device.address, device.bridges, device.numa_node));
    } else if (device.class_code.starts_with("0x02")) {
      lay_out_topology_nic(root, element, device);
    }
  }
  if (view == PciView::flat) {
    write_text(root / "opt/topology.xml", xml);
    write_text(root / "etc/nccl.conf", "NCCL_TOPO_FILE=/opt/topology.xml\n");
  }
  return gpus;
}

}  // namespace fabricbench
