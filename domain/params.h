#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/names.h"

namespace fabricbench {

using Params = google::protobuf::Map<std::string, pb::Value>;

pb::Value integer_value(std::uint64_t value);
pb::Value number_value(double value);
pb::Value text_value(const std::string& value);
pb::Value flag_value(bool value);
bool same_value(const pb::Value& left, const pb::Value& right);

// The value under `key`, or else one that reads as 0, false and "".
const pb::Value& param_or_empty(const Params& params, const std::string& key);

// The name under which results hold the parameter: "size" is stored as size_bytes.
std::string stored_key(const pb::ParamSpec& spec);
// The name that users type for a stored key: size_bytes gives "size".
std::string param_name(const std::string& key);

// The name of a metric over the power that it took: tflops_per_w, or tokens_per_j.
inline std::string per_watt_name(const std::string& metric) {
  return metric.ends_with("_per_s") ? metric.substr(0, metric.size() - 1) + "j" : metric + "_per_w";
}
// The value as users type it: 4194304 under size_bytes gives "4M".
std::string format_param(const std::string& key, const pb::Value& value);
// "dtype=fp32 size=4M", sorted by name.
std::string format_params(const Params& params);

// C (m x n) = A (m x k) times B (k x n).
struct Shape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  double operations() const {
    return 2.0 * static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
  }
  bool operator==(const Shape&) const = default;
};

// "4096" or "MxNxK". Throws bad_input.
Shape parse_shape(std::string_view text);
std::string format_shape(const Shape& shape);

// Null if there is none of that name.
const pb::BenchmarkSpec* find_benchmark(const pb::Catalog& catalog, const std::string& name);
const pb::MetricSpec* find_metric(const pb::BenchmarkSpec& benchmark, const std::string& name);
// The benchmark that a fabric diagnosis runs. Null if the catalog has none.
const pb::BenchmarkSpec* find_probe_benchmark(const pb::Catalog& catalog);
// As the run's manifest declares it. A benchmark that the manifest lacks declares nothing.
const pb::BenchmarkSpec& benchmark_of(const pb::Run& run, const pb::Task& task);

// A parameter that says only how much is tested, and the metric that says how much was.
struct CoverageParam {
  std::string key;
  std::string metric;
};
// In the order of their declaration. The first one's metric is an absolute amount.
std::vector<CoverageParam> coverage_params(const pb::BenchmarkSpec& benchmark);

bool same_params(const Params& a, const Params& b);

}  // namespace fabricbench
