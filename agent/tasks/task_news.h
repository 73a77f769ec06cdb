// What the controller hears of a task before its report.
#pragma once

#include <string>

#include "agent/tasks/task_ranks.h"
#include "agent/tasks/uplink.h"

namespace fabricbench {

class TaskNews {
 public:
  // The arguments must outlast it.
  TaskNews(const TaskRanks& ranks, const Uplink& uplink) : ranks_(ranks), uplink_(uplink) {}

  // Sends whatever is new and due. Most calls do nothing.
  void send() {
    send_progress();
    send_hardware_failure();
  }

 private:
  void send_progress();
  void send_hardware_failure();

  const TaskRanks& ranks_;
  const Uplink& uplink_;
  std::string sent_phase_;
  // Since the task began.
  double phase_sent_at_s_ = 0;
  bool has_sent_failure_ = false;
};

}  // namespace fabricbench
