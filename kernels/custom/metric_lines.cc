#include "kernels/custom/metric_lines.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/params.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxCustomPoints = 1000;
constexpr size_t kLongestMetricLine = 16 * kKiB;
constexpr size_t kMaxLineLabels = 16;

// Says what is wrong, if anything is.
std::string read_labels(const nlohmann::json& labels, pb::Point& point) {
  if (!labels.is_object() || labels.size() > kMaxLineLabels) {
    return fmt::format("params is not an object of at most {} values", kMaxLineLabels);
  }
  for (const auto& entry : labels.items()) {
    const nlohmann::json& given = entry.value();
    pb::Value& value = (*point.mutable_params())[printable(entry.key().substr(0, 64))];
    if (given.is_boolean()) {
      value.set_flag(given.get<bool>());
    } else if (given.is_number_integer()) {
      value.set_integer(given.get<std::int64_t>());
    } else if (given.is_number()) {
      value.set_number(given.get<double>());
    } else if (given.is_string()) {
      value.set_text(printable(given.get<std::string>().substr(0, 200)));
    } else {
      return "params holds something other than numbers, text and flags";
    }
  }
  return "";
}

std::string read_metric_entry(const pb::BenchmarkSpec& spec, const std::string& key,
                              const nlohmann::json& value, pb::Point& point) {
  if (key == "params") {
    return read_labels(value, point);
  }
  if (key == "wrong") {
    point.set_wrong(value.is_number_unsigned() ? value.get<std::uint64_t>() : 0);
    return value.is_number_unsigned() ? "" : "wrong is not a count";
  }
  if (find_metric(spec, key) == nullptr) {
    return fmt::format("'{}' is not one of its declared metrics", printable(key.substr(0, 64)));
  }
  if (!value.is_number() || !std::isfinite(value.get<double>())) {
    return key + " is not a number";
  }
  (*point.mutable_metrics())[key] = value.get<double>();
  return "";
}

}  // namespace

void MetricLines::feed(std::string_view bytes) {
  for (const char c : bytes) {
    // A progress bar ends its lines with a carriage return.
    if (c == '\n' || c == '\r') {
      read_line();
    } else if (line_.size() < kLongestMetricLine) {
      line_ += c;
    }
  }
}

void MetricLines::finish() { read_line(); }

void MetricLines::read_line() {
  const std::string line = trim(std::exchange(line_, {}));
  if (!line.starts_with('{')) {
    return;
  }
  const auto object = nlohmann::json::parse(line, nullptr, false);
  std::string problem = object.is_object() ? "" : "it is not JSON";
  pb::Point point;
  point.set_wrong(0);
  for (auto entry = object.begin(); problem.empty() && entry != object.end(); ++entry) {
    problem = read_metric_entry(spec_, entry.key(), entry.value(), point);
  }
  if (!problem.empty() || (point.metrics().empty() && point.wrong() == 0)) {
    fail(ErrorKind::failed, "the program printed {}, but {}", printable(line.substr(0, 120)),
         problem.empty() ? "that has no metric" : problem);
  }
  if (points_.size() >= kMaxCustomPoints) {
    fail(ErrorKind::failed, "the program printed more than {} results", kMaxCustomPoints);
  }
  points_.push_back(std::move(point));
}

}  // namespace fabricbench
