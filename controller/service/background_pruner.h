#pragma once

#include <thread>

#include "common/clock/time_source.h"
#include "controller/store/retention.h"

namespace fabricbench {

// Holds a controller's store to a policy, from construction to destruction. It reads on a thread
// and a connection of its own, and takes at most half of the writer's time.
class BackgroundPruner {
 public:
  BackgroundPruner(const RetentionPolicy& policy, fs::path store_path, StoreWriter write,
                   TimeSource& time = real_time());

 private:
  void run(const std::stop_token& stop) const;
  void prune_once(const std::stop_token& stop) const;

  RetentionPolicy policy_;
  fs::path store_path_;
  StoreWriter write_;
  TimeSource& time_;
  std::jthread thread_;
};

}  // namespace fabricbench
