#include "domain/params.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr std::int64_t kMaxShapeSide = 1 << 20;

template <typename Repeated>
const typename Repeated::value_type* find_named(const Repeated& items, const std::string& name) {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const auto& item) { return item.name() == name; });
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

pb::Value integer_value(std::uint64_t value) {
  pb::Value result;
  result.set_integer(static_cast<std::int64_t>(value));
  return result;
}

pb::Value number_value(double value) {
  pb::Value result;
  result.set_number(value);
  return result;
}

pb::Value text_value(const std::string& value) {
  pb::Value result;
  result.set_text(value);
  return result;
}

pb::Value flag_value(bool value) {
  pb::Value result;
  result.set_flag(value);
  return result;
}

bool same_value(const pb::Value& left, const pb::Value& right) {
  return left.kind_case() == right.kind_case() && left.integer() == right.integer() &&
         left.number() == right.number() && left.flag() == right.flag() &&
         left.text() == right.text();
}

const pb::Value& param_or_empty(const Params& params, const std::string& key) {
  const auto found = params.find(key);
  return found == params.end() ? pb::Value::default_instance() : found->second;
}

std::string stored_key(const pb::ParamSpec& spec) {
  switch (spec.type()) {
    case pb::PARAM_TYPE_SIZE:
      return spec.name() + "_bytes";
    case pb::PARAM_TYPE_DURATION:
      return spec.name() + "_s";
    case pb::PARAM_TYPE_PERCENT:
      return spec.name() + "_percent";
    default:
      return spec.name();
  }
}

std::string param_name(const std::string& key) {
  for (const std::string_view unit : {"_bytes", "_s", "_percent"}) {
    if (key.ends_with(unit)) {
      return key.substr(0, key.size() - unit.size());
    }
  }
  return key;
}

std::string format_param(const std::string& key, const pb::Value& value) {
  switch (value.kind_case()) {
    case pb::Value::kInteger:
      return key.ends_with("_bytes") ? format_size(value.integer())
                                     : std::to_string(value.integer());
    case pb::Value::kNumber:
      return key.ends_with("_s")
                 ? format_duration(value.number())
                 : fmt::format("{}{}", value.number(), key.ends_with("_percent") ? "%" : "");
    case pb::Value::kFlag:
      return value.flag() ? "true" : "false";
    default:
      return value.text();
  }
}

std::string format_params(const Params& params) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : params) {
    pairs.push_back(param_name(key) + "=" + format_param(key, value));
  }
  std::ranges::sort(pairs);
  return join(pairs, " ");
}

Shape parse_shape(std::string_view text) {
  std::vector<std::int64_t> sides;
  for (const auto& side : split(to_lower(text), "x")) {
    sides.push_back(to_integer(side).value_or(0));
  }
  if (sides.size() == 1) {
    sides.resize(3, sides.front());
  }
  if (sides.size() != 3 || std::ranges::min(sides) < 1 || std::ranges::max(sides) > kMaxShapeSide) {
    fail(ErrorKind::bad_input, "'{}' is not a shape: write 4096 or MxNxK, each from 1 to {}",
         printable(text), kMaxShapeSide);
  }
  return {.m = sides[0], .n = sides[1], .k = sides[2]};
}

std::string format_shape(const Shape& shape) {
  return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k);
}

const pb::BenchmarkSpec* find_benchmark(const pb::Catalog& catalog, const std::string& name) {
  return find_named(catalog.benchmarks(), name);
}

const pb::MetricSpec* find_metric(const pb::BenchmarkSpec& benchmark, const std::string& name) {
  return find_named(benchmark.metrics(), name);
}

const pb::BenchmarkSpec* find_probe_benchmark(const pb::Catalog& catalog) {
  const auto found = std::ranges::find_if(catalog.benchmarks(), &pb::BenchmarkSpec::probes_fabric);
  return found == catalog.benchmarks().end() ? nullptr : &*found;
}

const pb::BenchmarkSpec& benchmark_of(const pb::Run& run, const pb::Task& task) {
  const pb::BenchmarkSpec* benchmark = find_benchmark(run.manifest().catalog(), task.benchmark());
  return benchmark != nullptr ? *benchmark : pb::BenchmarkSpec::default_instance();
}

std::vector<CoverageParam> coverage_params(const pb::BenchmarkSpec& benchmark) {
  std::vector<CoverageParam> params;
  for (const pb::ParamSpec& param : benchmark.params()) {
    if (param.has_coverage_metric()) {
      params.push_back({.key = stored_key(param), .metric = param.coverage_metric()});
    }
  }
  return params;
}

bool same_params(const Params& a, const Params& b) {
  for (const auto& [key, value] : a) {
    const auto other = b.find(key);
    if (other == b.end() || !same_value(value, other->second)) {
      return false;
    }
  }
  return a.size() == b.size();
}

}  // namespace fabricbench
