#include "report/text/scaling_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/units.h"
#include "domain/result_keys.h"
#include "domain/training_step.h"
#include "report/text/table.h"

namespace fabricbench {
namespace {

std::string scaling_outcome(const pb::Scaling& entry) {
  if (entry.judgements().empty()) {
    return "";
  }
  return std::ranges::all_of(entry.judgements(), &pb::Judgement::met) ? "ok" : "BAD";
}

}  // namespace

std::string render_scaling(const pb::Run& run) {
  Table table;
  table.add_row({"benchmark", "case", "nodes", "rate", "efficiency", "relative", "result"});
  std::set<std::string> denominators;
  for (const pb::Scaling& entry : run.scaling()) {
    table.add_row(
        {entry.benchmark(), scaling_case(entry), std::to_string(entry.nodes()),
         format_number(entry.value()),
         entry.nodes() == entry.baseline_nodes() ? "baseline"
                                                 : fmt::format("{:.1f}%", 100 * entry.efficiency()),
         entry.has_relative_efficiency() ? fmt::format("{:.1f}%", 100 * entry.relative_efficiency())
                                         : "",
         scaling_outcome(entry)});
    denominators.insert(
        wrap("  - ", entry.benchmark() + " is measured against " + entry.denominator()));
  }
  return "Scaling\n" + table.render(2) + join(to_vector(denominators), "");
}

std::string scaling_case(const pb::Scaling& entry) {
  // The measured size is rounded or grown to suit the ranks, and so differs within a series.
  if (const auto size = lookup(with_requested_size(entry.params()), param_key::kSize)) {
    return format_param(param_key::kSize, *size);
  }
  return param_or_empty(entry.params(), training_key::kScaling).text();
}

}  // namespace fabricbench
