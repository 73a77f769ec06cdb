#pragma once

#include <mutex>
#include <thread>

#include "common/clock/clock.h"
#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// Shows a run's progress on stderr: one live line on a terminal, and a line for each event
// elsewhere.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void update(const pb::RunProgress& progress);

 private:
  void draw() const;

  bool live_;
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  pb::RunProgress latest_;
  // Keeps the elapsed time moving through a long case.
  std::jthread ticker_;
};

}  // namespace fabricbench
