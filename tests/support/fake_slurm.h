#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/text.h"
#include "tests/support/programs.h"

namespace fabricbench {

// A Slurm cluster for a program that has path_variable() as its PATH. See support/scontrol.
class FakeSlurm {
 public:
  FakeSlurm(fs::path folder, const std::vector<std::string>& nodes) : folder_(std::move(folder)) {
    for (const std::string& node : nodes) {
      set_reason(node, "");
    }
    fs::copy(SOURCE_DIR "/tests/support/scontrol", folder_);
  }

  std::string path_variable() const {
    return folder_.string() + ":" + environment_variable("PATH").value_or("");
  }

  // Empty while the node is in service.
  std::string reason(const std::string& node) const {
    return read_attribute(folder_ / "nodes" / node).value_or("");
  }
  // As an operator would.
  void set_reason(const std::string& node, const std::string& reason) const {
    write_text(folder_ / "nodes" / node, reason);
  }

  // The updates that scontrol has been given since the last call, one on each line.
  std::string take_updates() const {
    std::string updates = read_attribute(folder_ / "updates").value_or("");
    fs::remove(folder_ / "updates");
    return updates;
  }

  void stop() const { write_text(folder_ / "down", ""); }
  void resume() const { fs::remove(folder_ / "down"); }

 private:
  fs::path folder_;
};

}  // namespace fabricbench
