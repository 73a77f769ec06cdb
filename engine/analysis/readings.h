// A run's results as figures that can be set beside another run's.
#pragma once

#include <string>
#include <vector>

#include "domain/part_identity.h"
#include "domain/setting.h"
#include "engine/analysis/findings.h"

namespace fabricbench {

struct Reading {
  Part part;
  // Parts with the same model should agree.
  std::string model;
  std::string benchmark;
  const pb::MetricSpec* metric = nullptr;
  // What else must be equal for two readings to measure the same thing.
  SharedSetting setting;
  // `setting` in words.
  std::string conditions;
  double value = 0;
  const pb::Task* task = nullptr;
  const pb::Point* point = nullptr;
  // Something besides the hardware may have slowed it.
  bool disturbed = false;
};

// One for each of a point's main metrics, from the tasks that ended well. A diagnosis chooses other
// pairs every time, so its probes give one for each NIC instead: the best that went through it.
// A result that missed a reference and was measured again gives one reading, that of its retest.
// The run must outlast them.
std::vector<Reading> readings_of(const pb::Run& run);

// One of the ranks that made the point was disturbed. Without a point, any of the task's.
bool was_disturbed(const pb::Task& task, const pb::Point& point = {});

// The metrics that are judged against peers, or else the first that is shown in tables.
std::vector<const pb::MetricSpec*> main_metrics(const pb::BenchmarkSpec& benchmark,
                                                const pb::Point& point);

}  // namespace fabricbench
