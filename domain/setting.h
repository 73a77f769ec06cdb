// What must be equal, besides the benchmark and the metric, for two results to measure the same.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "domain/comparable.h"
#include "domain/params.h"
#include "proto/fleet.pb.h"

namespace fabricbench {

pb::Setting setting_of(const pb::Task& task, const pb::Point& point);

// "dtype=fp32 size=4M ranks=16".
std::string describe(const pb::Setting& setting);

using SharedSetting = std::shared_ptr<const Comparable<pb::Setting>>;

// Keeps one copy of each setting, since a large run has few settings and very many results.
class SettingPool {
 public:
  SharedSetting share(pb::Setting setting);

 private:
  std::map<std::string, SharedSetting> by_key_;
};

}  // namespace fabricbench
