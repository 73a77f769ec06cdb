#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "domain/part_identity.h"
#include "domain/setting.h"
#include "engine/analysis/readings.h"

namespace fabricbench {

// The trends of the parts that are being measured.
class Trends {
 public:
  // Gives a part's stored trend, if it has one.
  using Loader = std::function<std::optional<pb::Trend>(const pb::PartIdentity&)>;

  Trends() = default;
  explicit Trends(Loader load) : load_(std::move(load)) {}

  // The series that the reading continues, or else a new one. It stays where it is in memory, and
  // lacks its setting.
  pb::Series& series_for(const pb::PartIdentity& identity, const Reading& reading);

  // Ends the drift of the part's series of that metric which stopped by the baseline's run.
  void accept_earlier_falls(const pb::PartIdentity& identity, const Reading& reading,
                            std::int64_t baseline_run);

  struct Steadiness {
    // The run has added to the series of the check, and none of those has drifted.
    bool is_steady = false;
    // The setting of a series that has drifted, and that the run has not added to.
    std::optional<std::string> unrepeated_fall;
  };
  // `identity` is the fault's. If the run did not measure that part, whatever has taken its place
  // is judged.
  Steadiness steadiness(const pb::PartIdentity& identity, const pb::Check& check,
                        const pb::Run& run) const;

  // Each trend that series_for() has touched, as the store keeps it.
  void for_each_record(const std::function<void(const pb::Trend&)>& visit) const;

 private:
  // A large fleet has hundreds of thousands of series and few settings, so those are kept apart.
  struct Entry {
    pb::Trend trend;
    // One for each of its series.
    std::vector<SharedSetting> settings;
  };

  Entry& entry_for(const pb::PartIdentity& identity);

  Loader load_;
  SettingPool settings_;
  std::map<std::string, Entry> by_key_;
  // By the names that findings would give them. The fleet has a name for each benchmark.
  std::map<std::string, std::set<std::string>> keys_by_part_;
};

}  // namespace fabricbench
