// What the site has told NCCL, read as NCCL reads it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/process/subprocess.h"

namespace fabricbench {

// `environment`, and beneath it the variables of the user's file (NCCL_CONF_FILE or ~/.nccl.conf)
// and of the host's /etc/nccl.conf.
Environment with_nccl_files(Environment environment, const fs::path& host_root);

// A sentence for each of those files that has a setting which NCCL misses or misreads.
std::vector<std::string> nccl_file_problems(const Environment& environment,
                                            const fs::path& host_root);

// A path that a setting names: under the host root if it is there, and otherwise as it is.
fs::path path_on_host(const fs::path& host_root, const fs::path& path);

// A value of NCCL_IB_HCA: "[^][=]NAME[:PORT],...". Names are prefixes unless "=" leads, and "^"
// turns the list into the ports not to use.
class HcaFilter {
 public:
  explicit HcaFilter(std::string value);

  enum class Match : std::uint8_t {
    excluded,
    // By a prefix, or by not being excluded.
    allowed,
    // The list spells out its device's name.
    named,
  };
  Match match(const std::string& device, std::int64_t port) const;

  struct Entry {
    std::string name;
    std::optional<std::int64_t> port;
  };
  // What an exact list says to use. Any other list requires nothing.
  std::vector<Entry> required() const {
    return exact_ && !excludes_ ? entries_ : std::vector<Entry>();
  }

 private:
  std::vector<Entry> entries_;
  bool excludes_ = false;
  bool exact_ = false;
};

}  // namespace fabricbench
