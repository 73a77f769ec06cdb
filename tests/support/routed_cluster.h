// A controller and agents in the network that routed_fabric.sh builds.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "common/text.h"
#include "tests/support/programs.h"

namespace fabricbench {

class RoutedCluster : public ProgramTest {
 protected:
  void TearDown() override { mend(); }

  // Both are arguments of routed_fabric.sh. The test's end makes the repair, or mend() does.
  void damage(const std::string& change, const std::string& repair) {
    change_fabric(change);
    repairs_.push_back(repair);
  }
  void mend() {
    for (const std::string& repair : std::exchange(repairs_, {})) {
      change_fabric(repair);
    }
  }
  void change_fabric(const std::string& arguments) {
    const Finished finished =
        start_command(words(SOURCE_DIR "/tests/support/routed_fabric.sh " + arguments)).wait();
    EXPECT_EQ(finished.exit_code, 0) << arguments << ": " << finished.err;
  }

  // Slurm's, which knows no cable and no address.
  std::string slurm_topology() {
    write_text(path("topology.conf"),
               "SwitchName=leaf1 Nodes=h[1-2]\nSwitchName=leaf2 Nodes=h[3-4]\n"
               "SwitchName=leaf3 Nodes=h[5-6]\nSwitchName=spine Switches=leaf[1-3]\n");
    return "--topology " + path("topology.conf").string();
  }

  // "KIND PART" of each finding that counts.
  std::vector<std::string> diagnose(const std::string& options, int exit_code) {
    result_ = run_json("run fabric " + options + client(), exit_code);
    std::cout << result_["rounds"] << " rounds in "
              << result_["finished_unix_ms"].get<std::int64_t>() -
                     result_["submitted_unix_ms"].get<std::int64_t>()
              << " ms: " << result_["findings"] << result_["unmeasured"] << "\n";
    return faults_in(result_);
  }

  const Json& result() const { return result_; }
  Json finding(const std::string& kind) const {
    for (const Json& one : result_["findings"]) {
      if (one["kind"] == kind) {
        return one;
      }
    }
    return Json::object();
  }

 private:
  std::vector<std::string> repairs_;
  Json result_;
};

}  // namespace fabricbench
