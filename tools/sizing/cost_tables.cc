#include <fmt/format.h>

#include "common/text.h"
#include "common/units.h"
#include "report/text/table.h"
#include "tools/sizing/tables.h"

namespace fabricbench::sizing {
namespace {

std::string render_options(const pb::CostComparison& comparison) {
  Table money;
  Table merit;
  money.add_row({"", "total", "a GPU-hour", "a million tokens", "a training run"});
  merit.add_row({"", "GPUs", "tokens/s", "kW", "each token", "days", "Pareto", "score"});
  std::vector<std::string> ruled_out;
  for (const pb::CostOption& option : comparison.options()) {
    if (!option.unmet().empty()) {
      ruled_out.push_back(option.name() + ": " + join(to_vector(option.unmet()), "; "));
    }
    if (!option.has_gpus()) {
      continue;
    }
    const std::string name = fmt::format("{:.18} ({})", option.system(), option.acquisition());
    money.add_row(
        {name, format_number(option.total_cost()), format_number(option.cost_per_gpu_hour()),
         number_cell(option.has_cost_per_million_tokens(), option.cost_per_million_tokens()),
         number_cell(option.has_cost_per_training_run(), option.cost_per_training_run())});
    if (option.unmet().empty()) {
      merit.add_row({name, std::to_string(option.gpus()),
                     number_cell(option.has_tokens_per_s(), option.tokens_per_s()),
                     number_cell(option.has_power_kw(), option.power_kw()),
                     option.has_time_per_output_token_s()
                         ? format_duration(option.time_per_output_token_s())
                         : "",
                     number_cell(option.has_time_to_train_days(), option.time_to_train_days()),
                     option.on_pareto_front() ? "yes" : "no",
                     option.has_score() ? fmt::format("{:.3f}", option.score()) : ""});
    }
  }
  std::string text;
  if (comparison.options(0).has_gpus()) {
    text += fmt::format("\nCost over {:g} years{}\n{}", comparison.years(),
                        comparison.currency().empty() ? "" : ", in " + comparison.currency(),
                        money.render(2));
  }
  text += render_list("Ruled out", ruled_out);
  if (comparison.has_choice()) {
    text += "\n" + wrap("", "Pareto front over " + join(to_vector(comparison.criteria()), ", ")) +
            merit.render(2);
  }
  return text;
}

std::string render_break_even(const pb::CostComparison& comparison) {
  std::vector<std::string> lines;
  for (const pb::BreakEven& even : comparison.break_even()) {
    std::string when = even.has_utilisation() ? "always cheaper" : "never cheaper";
    if (even.utilisation() > 0) {
      when = "cheaper above " + percent_cell(even.utilisation()) + " utilisation";
    } else if (even.has_below_utilisation()) {
      when = "cheaper below " + percent_cell(even.below_utilisation()) + " utilisation";
    }
    lines.push_back(fmt::format("{}: owning is {}, and {}", even.system(), when,
                                even.has_months()
                                    ? fmt::format("pays back in {:.1f} months", even.months())
                                    : "never pays back"));
  }
  return render_list("Owning against renting", lines);
}

std::string render_sensitivity(const pb::CostComparison& comparison) {
  std::string text;
  std::vector<std::string> firm;
  for (const pb::CostSensitivity& entry : comparison.sensitivity()) {
    std::vector<std::string> turns;
    if (entry.has_low()) {
      turns.push_back(
          fmt::format("below {}, {}", format_number(entry.low()), entry.choice_below()));
    }
    if (entry.has_high()) {
      turns.push_back(
          fmt::format("above {}, {}", format_number(entry.high()), entry.choice_above()));
    }
    if (turns.empty()) {
      firm.push_back(entry.input());
    } else {
      text += wrap("  - ", fmt::format("{} ({}): {}", entry.input(), format_number(entry.value()),
                                       join(turns, "; ")));
    }
  }
  if (!firm.empty()) {
    text += wrap("  - ", "not within a hundredfold: " + join(firm, ", "));
  }
  return "\nWhere the choice changes\n" + text;
}

}  // namespace

std::string render_costs(const pb::CostComparison& comparison) {
  std::vector<std::string> weights;
  for (const auto& [criterion, weight] : sorted(comparison.weights())) {
    weights.push_back(criterion + " " + percent_cell(weight));
  }
  const std::string reason =
      weights.empty() ? "the cheapest" : "the best score, weighing " + join(weights, ", ");
  return wrap("", comparison.has_choice()
                      ? fmt::format("Choice: {}, {}", comparison.choice(), reason)
                      : "No option meets the requirements") +
         render_options(comparison) + render_break_even(comparison) +
         render_sensitivity(comparison) + render_inputs(comparison.inputs()) +
         render_notes(comparison.notes());
}

}  // namespace fabricbench::sizing
