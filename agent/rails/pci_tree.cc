#include "agent/rails/pci_tree.h"

#include <algorithm>
#include <pugixml.hpp>

#include "common/error.h"
#include "common/names.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {

std::vector<PciFunction> list_pci_functions(const fs::path& host_root) {
  const fs::path folder = host_root / "sys/bus/pci/devices";
  std::vector<PciFunction> functions;
  for (const std::string& address : list_directory(folder)) {
    functions.push_back({.address = address,
                         .class_code = read_attribute(folder / address / "class").value_or(""),
                         .vendor = read_attribute(folder / address / "vendor").value_or(""),
                         .device_id = read_attribute(folder / address / "device").value_or("")});
  }
  std::ranges::sort(functions, {}, &PciFunction::address);
  return functions;
}

Nearness nearness(const PciPosition& a, const PciPosition& b) {
  const auto shared = std::ranges::mismatch(a.path, b.path).in1 - a.path.begin();
  return {.shared_depth = static_cast<size_t>(shared),
          .same_numa_node = a.numa_node.has_value() && a.numa_node == b.numa_node};
}

void PciTree::read_nccl_topology(const fs::path& file) {
  pugi::xml_document document;
  const std::string bytes = read_file(file, kMiB);
  if (const auto parsed = document.load_buffer(bytes.data(), bytes.size()); !parsed) {
    fail(ErrorKind::bad_input, "{} is not XML: {}", file.string(), parsed.description());
  }
  for (const pugi::xpath_node& found : document.select_nodes("/system/cpu//pci")) {
    PciPosition position;
    pugi::xml_node above = found.node().parent();
    for (; std::string_view(above.name()) == "pci"; above = above.parent()) {
      position.path.push_back(to_lower(above.attribute("busid").value()));
    }
    position.numa_node = above.attribute("numaid").as_int();
    position.path.push_back(fmt::format("cpu{}", above.attribute("numaid").as_int()));
    std::ranges::reverse(position.path);
    declared_[to_lower(found.node().attribute("busid").value())] = std::move(position);
  }
}

PciPosition PciTree::position(const std::string& address) const {
  std::error_code ignored;
  return locate(address, fs::canonical(host_root_ / "sys/bus/pci/devices" / address, ignored));
}

PciPosition PciTree::position_behind(const fs::path& link) const {
  std::error_code ignored;
  const fs::path folder = fs::canonical(link, ignored);
  return locate(folder.filename(), folder);
}

PciPosition PciTree::locate(const std::string& address, const fs::path& folder) const {
  // NCCL lists a card's first function alone.
  for (const std::string& key : {address, pci_slot(address) + ".0"}) {
    if (auto declared = lookup(declared_, key)) {
      return *std::move(declared);
    }
  }
  PciPosition position;
  // sysfs nests devices as the tree does: devices/pci0000:00/BRIDGE/BRIDGE/ADDRESS.
  bool is_on_a_bus = false;
  for (const fs::path& step : folder.parent_path()) {
    const std::string name = step.string();
    if (name.starts_with("pci") && name.find(':') != std::string::npos) {
      is_on_a_bus = true;
      position.path.clear();
    }
    if (is_on_a_bus) {
      position.path.push_back(name);
    }
  }
  const auto node = folder.empty() ? std::nullopt : read_attribute(folder / "numa_node");
  if (const auto number = to_integer(node.value_or("")).value_or(-1); number >= 0) {
    position.numa_node = static_cast<int>(number);
  }
  return position;
}

}  // namespace fabricbench
