#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "controller/schedule/node_table.h"
#include "controller/schedule/run_record.h"

namespace fabricbench {

// Keeps the nodes of a run's manifest in step with the node table, and says which of them are
// worth waiting for.
class RunNodes {
 public:
  RunNodes(RunRecord& record, const NodeTable& table);

  // Copies into the manifest the nodes that have changed.
  void refresh();
  // As the manifest has it.
  const pb::Inventory& inventory(const std::string& node) const;
  bool share_loopback(const pb::Task& task) const;

  // How long a queued run waits for nodes that are not connected.
  double start_patience_s() const;
  // Those nodes, or none once the run should start without them.
  std::vector<std::string> awaited_to_start() const;
  // How long a run under way waits for a node that has gone.
  double return_patience_s() const;
  // Those that may still come back. An agent that is restarted between two rounds must not be left
  // out of the second.
  std::vector<std::string> awaited_to_return() const;

 private:
  struct Place {
    int index = 0;
    // The table's revision of the node that the manifest holds.
    std::optional<std::uint64_t> revision;
  };

  const pb::Manifest& manifest() const { return record_.run().manifest(); }

  RunRecord& record_;
  const NodeTable& table_;
  Clock::time_point queued_at_;
  std::unordered_map<std::string, Place> places_;
};

}  // namespace fabricbench
