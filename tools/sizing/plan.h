// A plan as the user wrote it. docs/predict.md gives the keys.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/sizing/transformer.h"

namespace fabricbench {
class YamlNode;
}  // namespace fabricbench

namespace fabricbench::planning {

class Section;

// What is absent comes from a run, the catalogue or an assumption, in that order.
struct HardwarePlan {
  // The catalogue's own name for it, or empty.
  std::string accelerator;
  std::optional<std::int64_t> gpus_per_node;
  std::optional<std::int64_t> nics_per_node;
  std::optional<double> nic_gbit_per_s;
  std::optional<bool> rail_optimised;
  std::optional<std::int64_t> leaf_ports;
  std::optional<double> oversubscription;
  // What is reached in practice.
  std::optional<double> gemm_tflops;
  std::optional<double> memory_gb_per_s;
  std::optional<double> link_gb_per_s;
  std::optional<double> network_latency_us;
  std::optional<double> memory_gb;
};

enum class Recompute : std::uint8_t { none, selective, full };
enum class Sharding : std::uint8_t { none, optimizer, full };

std::string recompute_name(Recompute recompute);
std::string sharding_name(Sharding sharding);

// In this and the next, a part of the layout that is absent is searched for.
struct TrainingPlan {
  std::int64_t gpus = 0;
  // Sequences in a step, over all GPUs.
  std::int64_t batch = 0;
  bool flash_attention = true;
  // Gradients are reduced while the backward pass goes on.
  bool overlap = true;
  // The stages need not divide the layers; the longest sets the pace.
  bool uneven_stages = false;
  // The busiest GPU's routed tokens over the mean.
  std::optional<double> expert_imbalance;
  std::optional<double> tokens;

  std::optional<std::int64_t> tensor_parallel;
  std::optional<std::int64_t> pipeline_parallel;
  std::optional<std::int64_t> expert_parallel;
  std::optional<std::int64_t> interleave;
  std::optional<std::int64_t> micro_batch;
  std::optional<Recompute> recompute;
  std::optional<Sharding> sharding;
  std::optional<bool> sequence_parallel;
};

struct InferencePlan {
  std::int64_t prompt_tokens = 0;
  std::int64_t output_tokens = 0;
  std::optional<double> requests_per_s;
  std::optional<double> max_first_token_s;
  std::optional<double> max_output_token_s;
  std::string kv_dtype;

  std::optional<std::int64_t> tensor_parallel;
  std::optional<std::int64_t> pipeline_parallel;
  std::optional<std::int64_t> batch;
};

// A part that runs slow.
struct Slowdown {
  std::string part;
  // compute, memory, link or network.
  std::string resource;
  double remaining_share = 1;
};

// It has exactly one of `training` and `inference`.
struct Plan {
  Transformer model;
  HardwarePlan hardware;
  std::string dtype;
  std::optional<TrainingPlan> training;
  std::optional<InferencePlan> inference;
  std::vector<Slowdown> faults;
};

// These throw bad_input.
Plan parse_plan(const std::string& file_name, const std::string& text);
// The `model` and the `training` or `inference` of a section.
Plan read_workload(const Section& section);
HardwarePlan read_hardware(const YamlNode& node);

// Leaves every part of the layout to the search.
void free_layout(Plan& plan);

}  // namespace fabricbench::planning
