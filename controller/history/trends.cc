#include "controller/history/trends.h"

#include <algorithm>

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

void Trends::accept_earlier_falls(const pb::PartIdentity& identity, const Reading& reading,
                                  std::int64_t baseline_run) {
  for (pb::Series& series : *entry_for(identity).trend.mutable_series()) {
    if (series.has_drift() && series.benchmark() == reading.benchmark &&
        series.metric() == reading.metric->name() &&
        std::ranges::all_of(series.runs(), [&](auto run) { return run <= baseline_run; })) {
      series.clear_drift();
    }
  }
}

Trends::Steadiness Trends::steadiness(const pb::PartIdentity& identity, const pb::Check& check,
                                      const pb::Run& run) const {
  std::set<std::string> keys = {key_of(identity)};
  if (!by_key_.contains(*keys.begin())) {
    keys = lookup(keys_by_part_, check.part()).value_or(std::set<std::string>());
  }
  Steadiness found;
  for (const std::string& key : keys) {
    const Entry& entry = by_key_.at(key);
    for (int i = 0; i < entry.trend.series_size(); ++i) {
      const pb::Series& series = entry.trend.series(i);
      if (series.benchmark() != check.benchmark() || series.metric() != check.metric() ||
          series.runs().empty()) {
        continue;
      }
      const bool was_extended = std::to_string(*series.runs().rbegin()) == run.id();
      if (was_extended && series.has_drift()) {
        return {};
      }
      found.is_steady |= was_extended;
      if (series.has_drift()) {
        found.unrepeated_fall = describe(**entry.settings[i]);
      }
    }
  }
  return found;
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
