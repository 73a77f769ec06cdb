#include <fmt/format.h>

#include "common/text.h"
#include "common/units.h"
#include "report/text/table.h"
#include "tools/sizing/tables.h"

namespace fabricbench::sizing {
namespace {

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
  Table strategies;
  strategies.add_row({"DP", "TP", "PP", "EP", "chunks", "micro", "recompute", "sharding", "SP",
                      "step s", "MFU", "GB"});
  for (const pb::ParallelLayout& strategy : prediction.layouts()) {
    strategies.add_row(
        {std::to_string(strategy.data_parallel()), std::to_string(strategy.tensor_parallel()),
         std::to_string(strategy.pipeline_parallel()), std::to_string(strategy.expert_parallel()),
         std::to_string(strategy.interleave()), std::to_string(strategy.micro_batch()),
         strategy.recompute(), strategy.sharding(), strategy.sequence_parallel() ? "yes" : "no",
         format_number(strategy.step_time_s()), percent_cell(strategy.mfu()),
         fmt::format("{:.0f}", strategy.memory_gb())});
  }
  return text + render_memory(prediction.memory()) + "\nStep\n" + parts.render(2) +
         fmt::format("\nLayouts ({} of {} fit)\n", prediction.layouts_that_fit(),
                     prediction.layouts_tried()) +
         strategies.render(2);
}

std::string render_serving(const pb::Prediction& prediction) {
  Table strategies;
  strategies.add_row(
      {"GPUs", "replicas", "TP", "PP", "batch", "first token", "each token", "tokens/s", "GB"});
  for (const pb::ParallelLayout& strategy : prediction.layouts()) {
    strategies.add_row(
        {std::to_string(strategy.gpus()), std::to_string(strategy.data_parallel()),
         std::to_string(strategy.tensor_parallel()), std::to_string(strategy.pipeline_parallel()),
         std::to_string(strategy.batch()), format_duration(strategy.time_to_first_token_s()),
         format_duration(strategy.time_per_output_token_s()),
         format_number(strategy.tokens_per_s()), fmt::format("{:.0f}", strategy.memory_gb())});
  }
  return wrap("  ", fmt::format("{} to the first token and {} for each after it: {} tokens/s",
                                format_duration(prediction.time_to_first_token_s()),
                                format_duration(prediction.time_per_output_token_s()),
                                format_number(prediction.tokens_per_s()))) +
         render_memory(prediction.memory()) +
         fmt::format("\nLayouts ({} of {} fit and meet the objective)\n",
                     prediction.layouts_that_fit(), prediction.layouts_tried()) +
         strategies.render(2);
}

}  // namespace

std::string render_prediction(const pb::Prediction& prediction) {
  const std::string active =
      prediction.active_parameters() < prediction.parameters()
          ? fmt::format(" ({} billion active)", format_number(prediction.active_parameters() / 1e9))
          : "";
  const std::string text =
      wrap("", fmt::format("{} billion parameters{} on {} x {}",
                           format_number(prediction.parameters() / 1e9), active,
                           prediction.layouts(0).gpus(), prediction.accelerator())) +
      (prediction.has_step_time_s() ? render_training(prediction) : render_serving(prediction));
  std::vector<std::string> faults;
  for (const pb::FaultPrice& fault : prediction.faults()) {
    faults.push_back(fmt::format("{}, at {:.0f}% of its {} speed ({}), costs this job {:.1f}%",
                                 fault.part(), 100 * fault.remaining_share(), fault.resource(),
                                 name_of(fault.provenance()), fault.loss_percent()));
  }
  return text + render_list("Faults", faults) + render_inputs(prediction.inputs()) +
         render_notes(prediction.notes());
}

}  // namespace fabricbench::sizing
