#include "agent/config/nccl_settings.h"

#include "common/error.h"
#include "common/names.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

// The first value that a name is given stays.
void read_nccl_file(const fs::path& file, Environment& environment) {
  std::string text;
  try {
    text = read_file(file, kMiB);
  } catch (const Error&) {
    // NCCL also goes on without a file that it cannot read.
    return;
  }
  for (const std::string& line : split(text, "\n")) {
    if (const size_t equals = line.find('=');
        line.starts_with("NCCL_") && equals != std::string::npos) {
      environment.try_emplace(line.substr(0, equals), line.substr(equals + 1));
    }
  }
}

}  // namespace

fs::path path_on_host(const fs::path& host_root, const fs::path& path) {
  std::error_code ignored;
  const fs::path under_root = host_root / path.relative_path();
  return path.is_absolute() && fs::exists(under_root, ignored) ? under_root : path;
}

Environment with_nccl_files(Environment environment, const fs::path& host_root) {
  if (const auto file = lookup(environment, "NCCL_CONF_FILE"); file && !file->empty()) {
    read_nccl_file(path_on_host(host_root, *file), environment);
  } else if (const auto home = lookup(environment, "HOME")) {
    read_nccl_file(fs::path(*home) / ".nccl.conf", environment);
  }
  read_nccl_file(host_root / "etc/nccl.conf", environment);
  return environment;
}

HcaFilter::HcaFilter(std::string value) : excludes_(value.starts_with('^')) {
  value.erase(0, excludes_ ? 1 : 0);
  exact_ = value.starts_with('=');
  value.erase(0, exact_ ? 1 : 0);
  for (const std::string& item : split(value, ",")) {
    const auto fields = split(item, ":");
    if (!fields.front().empty()) {
      entries_.push_back({.name = fields.front(),
                          .port = fields.size() > 1 ? to_integer(fields[1]) : std::nullopt});
    }
  }
}

HcaFilter::Match HcaFilter::match(const std::string& device, std::int64_t port) const {
  // An empty list stands for every port.
  bool listed = entries_.empty();
  bool named = false;
  for (const Entry& entry : entries_) {
    if (entry.port.value_or(port) == port) {
      named |= device == entry.name;
      listed |= exact_ ? device == entry.name : device.starts_with(entry.name);
    }
  }
  if (listed == excludes_) {
    return Match::excluded;
  }
  return named ? Match::named : Match::allowed;
}

}  // namespace fabricbench
