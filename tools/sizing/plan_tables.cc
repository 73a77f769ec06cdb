#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "report/text/table.h"
#include "tools/sizing/tables.h"

namespace fabricbench::planning {
namespace {

std::string percent_cell(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string render_memory(const pb::MemoryBreakdown& memory) {
  std::vector<std::string> parts;
  for (const auto& [name, gb] : {std::pair("weights", memory.weights_gb()),
                                 {"gradients", memory.gradients_gb()},
                                 {"optimizer", memory.optimizer_gb()},
                                 {"activations", memory.activations_gb()},
                                 {"KV cache", memory.kv_cache_gb()}}) {
    if (gb > 0) {
      parts.push_back(fmt::format("{} {:.1f}", name, gb));
    }
  }
  return wrap("  ", fmt::format("Memory: {:.1f} of {:.1f} GB on each GPU ({})", memory.total_gb(),
                                memory.usable_gb(), join(parts, ", ")));
}

std::string render_training(const pb::Prediction& prediction) {
  std::string text = wrap(
      "  ",
      fmt::format("A step takes {} s: {} tokens/s, MFU {}, scaling efficiency {}",
                  format_number(prediction.step_time_s()), format_number(prediction.tokens_per_s()),
                  percent_cell(prediction.mfu()), percent_cell(prediction.scaling_efficiency())));
  if (prediction.has_time_to_train_days()) {
    text +=
        fmt::format("  Training takes {} days\n", format_number(prediction.time_to_train_days()));
  }
  const pb::StepBreakdown& step = prediction.breakdown();
  Table parts;
  parts.add_row({"", "s", "share"});
  for (const auto& [name, seconds] : {std::pair("forward", step.forward_s()),
                                      {"backward", step.backward_s()},
                                      {"recompute", step.recompute_s()},
                                      {"optimizer", step.optimizer_s()},
                                      {"tensor-parallel sums", step.tensor_parallel_s()},
                                      {"expert exchanges", step.expert_parallel_s()},
                                      {"pipeline transfers", step.pipeline_transfer_s()},
                                      {"pipeline bubble", step.pipeline_bubble_s()},
                                      {"data-parallel, exposed", step.data_parallel_s()}}) {
    if (seconds > 0) {
      parts.add_row(
          {name, fmt::format("{:.4f}", seconds), percent_cell(seconds / prediction.step_time_s())});
    }
  }
  Table layouts;
  layouts.add_row({"DP", "TP", "PP", "EP", "chunks", "micro", "recompute", "sharding", "SP",
                   "step s", "MFU", "GB"});
  for (const pb::ParallelLayout& layout : prediction.layouts()) {
    layouts.add_row({std::to_string(layout.data_parallel()),
                     std::to_string(layout.tensor_parallel()),
                     std::to_string(layout.pipeline_parallel()),
                     std::to_string(layout.expert_parallel()), std::to_string(layout.interleave()),
                     std::to_string(layout.micro_batch()), layout.recompute(), layout.sharding(),
                     layout.sequence_parallel() ? "yes" : "no", format_number(layout.step_time_s()),
                     percent_cell(layout.mfu()), fmt::format("{:.0f}", layout.memory_gb())});
  }
  return text + render_memory(prediction.memory()) + "\nStep\n" + parts.render(2) +
         fmt::format("\nLayouts ({} of {} fit)\n", prediction.layouts_that_fit(),
                     prediction.layouts_tried()) +
         layouts.render(2);
}

std::string render_serving(const pb::Prediction& prediction) {
  Table layouts;
  layouts.add_row(
      {"GPUs", "replicas", "TP", "PP", "batch", "first token", "each token", "tokens/s", "GB"});
  for (const pb::ParallelLayout& layout : prediction.layouts()) {
    layouts.add_row(
        {std::to_string(layout.gpus()), std::to_string(layout.data_parallel()),
         std::to_string(layout.tensor_parallel()), std::to_string(layout.pipeline_parallel()),
         std::to_string(layout.batch()), format_duration(layout.time_to_first_token_s()),
         format_duration(layout.time_per_output_token_s()), format_number(layout.tokens_per_s()),
         fmt::format("{:.0f}", layout.memory_gb())});
  }
  return wrap("  ", fmt::format("{} to the first token and {} for each after it: {} tokens/s",
                                format_duration(prediction.time_to_first_token_s()),
                                format_duration(prediction.time_per_output_token_s()),
                                format_number(prediction.tokens_per_s()))) +
         render_memory(prediction.memory()) +
         fmt::format("\nLayouts ({} of {} fit and meet the objective)\n",
                     prediction.layouts_that_fit(), prediction.layouts_tried()) +
         layouts.render(2);
}

std::string render_options(const pb::CostComparison& comparison) {
  Table money;
  Table merit;
  money.add_row({"", "total", "a GPU-hour", "a million tokens", "a training run"});
  merit.add_row({"", "GPUs", "tokens/s", "kW", "each token", "days", "Pareto", "score"});
  std::string dropped;
  for (const pb::CostOption& option : comparison.options()) {
    if (!option.unmet().empty()) {
      dropped += wrap("  - ", option.name() + ": " + join(to_vector(option.unmet()), "; "));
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
  text += dropped.empty() ? "" : "\nRuled out\n" + dropped;
  if (comparison.has_choice()) {
    text += "\n" + wrap("", "Pareto front over " + join(to_vector(comparison.criteria()), ", ")) +
            merit.render(2);
  }
  return text;
}

std::string render_break_even(const pb::CostComparison& comparison) {
  std::string text;
  for (const pb::BreakEven& even : comparison.break_even()) {
    std::string when = even.has_utilisation() ? "always cheaper" : "never cheaper";
    if (even.utilisation() > 0) {
      when = "cheaper above " + percent_cell(even.utilisation()) + " utilisation";
    } else if (even.has_below_utilisation()) {
      when = "cheaper below " + percent_cell(even.below_utilisation()) + " utilisation";
    }
    text += wrap("  - ", fmt::format("{}: owning is {}, and {}", even.system(), when,
                                     even.has_months()
                                         ? fmt::format("pays back in {:.1f} months", even.months())
                                         : "never pays back"));
  }
  return text.empty() ? "" : "\nOwning against renting\n" + text;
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

std::string render_prediction(const pb::Prediction& prediction) {
  const std::string active =
      prediction.active_parameters() < prediction.parameters()
          ? fmt::format(" ({} billion active)", format_number(prediction.active_parameters() / 1e9))
          : "";
  std::string text =
      wrap("", fmt::format("{} billion parameters{} on {} x {}",
                           format_number(prediction.parameters() / 1e9), active,
                           prediction.layouts(0).gpus(), prediction.accelerator())) +
      (prediction.has_step_time_s() ? render_training(prediction) : render_serving(prediction));
  text += prediction.faults().empty() ? "" : "\nFaults\n";
  for (const pb::FaultPrice& fault : prediction.faults()) {
    text += wrap("  - ", fmt::format("{}, at {:.0f}% of its {} speed ({}), costs this job {:.1f}%",
                                     fault.part(), 100 * fault.remaining_share(), fault.resource(),
                                     name_of(fault.provenance()), fault.loss_percent()));
  }
  return text + render_inputs(prediction.inputs()) + render_notes(prediction.notes());
}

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

}  // namespace fabricbench::planning
