#include "controller/history/trends.h"

namespace fabricbench {

pb::Series& Trends::series_for(const pb::PartIdentity& identity, const Reading& reading) {
  Entry& entry = entry_for(identity);
  entry.trend.set_part(reading.part.name);
  keys_by_part_[reading.part.name].insert(key_of(identity));
  for (size_t i = 0; i < entry.settings.size(); ++i) {
    pb::Series& series = *entry.trend.mutable_series(static_cast<int>(i));
    if (*entry.settings[i] == *reading.setting && series.benchmark() == reading.benchmark &&
        series.metric() == reading.metric->name()) {
      return series;
    }
  }
  entry.settings.push_back(reading.setting);
  pb::Series& series = *entry.trend.add_series();
  series.set_benchmark(reading.benchmark);
  series.set_metric(reading.metric->name());
  return series;
}

bool Trends::is_steady(const pb::PartIdentity& identity, const pb::Check& check,
                       const pb::Run& run) const {
  std::set<std::string> keys = {key_of(identity)};
  if (!by_key_.contains(*keys.begin())) {
    keys = lookup(keys_by_part_, check.part()).value_or(std::set<std::string>());
  }
  bool was_measured = false;
  for (const std::string& key : keys) {
    for (const pb::Series& series : by_key_.at(key).trend.series()) {
      if (series.benchmark() != check.benchmark() || series.metric() != check.metric() ||
          series.runs().empty() || std::to_string(*series.runs().rbegin()) != run.id()) {
        continue;
      }
      if (series.has_drift()) {
        return false;
      }
      was_measured = true;
    }
  }
  return was_measured;
}

void Trends::for_each_record(const std::function<void(const pb::Trend&)>& visit) const {
  pb::Trend record;
  for (const auto& [key, entry] : by_key_) {
    record = entry.trend;
    for (size_t i = 0; i < entry.settings.size(); ++i) {
      *record.mutable_series(static_cast<int>(i))->mutable_setting() = **entry.settings[i];
    }
    visit(record);
  }
}

Trends::Entry& Trends::entry_for(const pb::PartIdentity& identity) {
  const auto [place, is_new] = by_key_.try_emplace(key_of(identity));
  Entry& entry = place->second;
  if (!is_new) {
    return entry;
  }
  if (auto stored = load_ ? load_(identity) : std::nullopt) {
    entry.trend = std::move(*stored);
  }
  *entry.trend.mutable_part_identity() = identity;
  for (pb::Series& series : *entry.trend.mutable_series()) {
    entry.settings.push_back(settings_.share(std::move(*series.mutable_setting())));
    series.clear_setting();
  }
  return entry;
}

}  // namespace fabricbench
