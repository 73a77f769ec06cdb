#include "tools/sizing/layout_search.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "common/error.h"
#include "common/units.h"

namespace fabricbench::planning {
namespace {

// Only numbers with very many divisors come near it.
constexpr std::uint64_t kMostLayouts = 20'000'000;
constexpr std::int64_t kMostServingBatch = 1 << 16;

template <typename Value>
std::vector<Value> given_or(std::optional<Value> given, std::vector<Value> all) {
  return given ? std::vector<Value>{*given} : std::move(all);
}

std::string describe_overflow(const MemoryUse& use, const Machine& machine) {
  std::string parts;
  for (const auto& [name, bytes] : {std::pair("weights", use.weight_bytes),
                                    {"gradients", use.gradient_bytes},
                                    {"optimizer", use.optimizer_bytes},
                                    {"activations", use.activation_bytes},
                                    {"KV cache", use.kv_cache_bytes}}) {
    if (bytes > 0) {
      parts += fmt::format("{}{} {:.1f}", parts.empty() ? "" : ", ", name, bytes / 1e9);
    }
  }
  return fmt::format("needs {:.1f} GB of memory on each GPU ({}), and {} has {:.1f} GB to use",
                     use.total_bytes() / 1e9, parts, machine.name, machine.usable_bytes / 1e9);
}

// The best few, by a key that is lower for better. Of equals the first stays ahead.
template <typename Key, typename Layout>
class Shortlist {
 public:
  explicit Shortlist(size_t keep) : keep_(keep) {}

  void offer(const Key& key, const Layout& layout) {
    if (entries_.size() < keep_ || key < entries_.rbegin()->first) {
      entries_.emplace(key, layout);
    }
    if (entries_.size() > keep_) {
      entries_.erase(std::prev(entries_.end()));
    }
  }

  std::vector<Layout> layouts() const {
    std::vector<Layout> best;
    best.reserve(entries_.size());
    for (const auto& [key, layout] : entries_) {
      best.push_back(layout);
    }
    return best;
  }

 private:
  size_t keep_;
  std::multimap<Key, Layout> entries_;
};

class TrainingSearch {
 public:
  TrainingSearch(const Plan& plan, const Machine& machine, size_t keep)
      : plan_(plan), given_(*plan.training), machine_(machine), shortlist_(keep) {}

  Ranking<TrainingLayout> run() {
    const auto stages =
        given_or(given_.pipeline_parallel,
                 divisors_of(given_.uneven_stages ? given_.gpus
                                                  : std::gcd(given_.gpus, plan_.model.layers)));
    for (const std::int64_t tensor :
         given_or(given_.tensor_parallel, divisors_of(std::gcd(given_.gpus, plan_.model.heads)))) {
      for (const std::int64_t pipeline : stages) {
        try_split({.tensor = tensor, .pipeline = pipeline});
      }
    }
    if (ranking_.tried == 0) {
      fail(ErrorKind::bad_input, "the plan does not divide{}: {}",
           obstacles_ > 1 ? " in any layout; for one" : "", first_obstacle_);
    }
    if (ranking_.fitting == 0) {
      fail(ErrorKind::bad_input, "the plan does not fit: {} {}",
           ranking_.tried == 1 ? "it" : fmt::format("the smallest of {} layouts", ranking_.tried),
           describe_overflow(smallest_, machine_));
    }
    ranking_.best = shortlist_.layouts();
    return ranking_;
  }

 private:
  void try_split(TrainingLayout layout) {
    const std::int64_t data =
        std::max<std::int64_t>(given_.gpus / (layout.tensor * layout.pipeline), 1);
    const bool splits =
        given_.gpus % (layout.tensor * layout.pipeline) == 0 && given_.batch % data == 0;
    const auto experts = given_or(given_.expert_parallel,
                                  divisors_of(splits ? std::gcd(data, plan_.model.experts) : 1));
    const auto micro_batches =
        given_or(given_.micro_batch, divisors_of(splits ? given_.batch / data : 1));
    const std::int64_t stage_layers = (plan_.model.layers + layout.pipeline - 1) / layout.pipeline;
    for (const std::int64_t interleave :
         given_or(given_.interleave, divisors_of(layout.pipeline > 1 ? stage_layers : 1))) {
      for (const std::int64_t expert : experts) {
        for (const std::int64_t micro_batch : micro_batches) {
          layout.interleave = interleave;
          layout.expert = expert;
          layout.micro_batch = micro_batch;
          const auto obstacle = layout_obstacle(plan_, machine_.net.gpus_per_node, layout);
          if (!obstacle) {
            try_savings(layout, data);
          } else if (obstacles_++ == 0) {
            first_obstacle_ = *obstacle;
          }
        }
      }
    }
  }

  // The ways of saving memory, less those that would change nothing.
  void try_savings(TrainingLayout layout, std::int64_t data) {
    const auto wanted = [](const auto& given, auto value, bool matters) {
      return given ? *given == value : matters;
    };
    for (const Recompute recompute : {Recompute::none, Recompute::selective, Recompute::full}) {
      for (const Sharding sharding : {Sharding::none, Sharding::optimizer, Sharding::full}) {
        for (const bool sequence : {false, true}) {
          if (wanted(given_.recompute, recompute,
                     recompute != Recompute::selective || !given_.flash_attention) &&
              wanted(given_.sharding, sharding, sharding == Sharding::none || data > 1) &&
              wanted(given_.sequence_parallel, sequence, !sequence || layout.tensor > 1)) {
            layout.recompute = recompute;
            layout.sharding = sharding;
            layout.sequence_parallel = sequence;
            try_layout(layout);
          }
        }
      }
    }
  }

  void try_layout(const TrainingLayout& layout) {
    const MemoryUse use = training_memory(plan_, layout);
    if (ranking_.tried++ == 0 || use.total_bytes() < smallest_.total_bytes()) {
      smallest_ = use;
    }
    if (ranking_.tried > kMostLayouts) {
      fail(ErrorKind::bad_input, "there are more than {} layouts; give micro_batch", kMostLayouts);
    }
    if (use.total_bytes() <= machine_.usable_bytes) {
      ++ranking_.fitting;
      shortlist_.offer(training_step(plan_, machine_, layout).total_s(), layout);
    }
  }

  const Plan& plan_;
  const TrainingPlan& given_;
  const Machine& machine_;
  Shortlist<double, TrainingLayout> shortlist_;
  Ranking<TrainingLayout> ranking_;
  MemoryUse smallest_;
  size_t obstacles_ = 0;
  std::string first_obstacle_;
};

// How many times over the objective it is; at most 1 if it meets it.
double lateness(const InferencePlan& plan, const Serving& serving) {
  constexpr double kNoLimit = std::numeric_limits<double>::infinity();
  return std::max(serving.first_token_s / plan.max_first_token_s.value_or(kNoLimit),
                  serving.output_token_s / plan.max_output_token_s.value_or(kNoLimit));
}

// Memory and both latencies rise with the batch. The layout's own batch must be good.
ServingLayout with_largest_batch(const Plan& plan, const Machine& machine, ServingLayout layout) {
  for (std::int64_t bad = kMostServingBatch + 1; bad - layout.batch > 1;) {
    ServingLayout larger = layout;
    larger.batch = std::midpoint(layout.batch, bad);
    const Serving serving = serve(plan, machine, larger);
    if (serving.memory.total_bytes() <= machine.usable_bytes &&
        lateness(*plan.inference, serving) <= 1) {
      layout = larger;
    } else {
      bad = larger.batch;
    }
  }
  return layout;
}

// The layouts that divide the model, each with the least batch that the plan allows.
std::vector<ServingLayout> serving_splits(const Plan& plan, const Machine& machine) {
  const InferencePlan& given = *plan.inference;
  std::vector<ServingLayout> splits;
  std::string obstacle;
  for (const std::int64_t tensor :
       given_or(given.tensor_parallel,
                divisors_of(std::gcd(plan.model.heads, machine.net.gpus_per_node)))) {
    for (const std::int64_t pipeline :
         given_or(given.pipeline_parallel, divisors_of(plan.model.layers))) {
      if (const auto reason = plan.model.tensor_obstacle(tensor)) {
        obstacle = *reason;
      } else if (plan.model.layers % pipeline != 0) {
        obstacle = fmt::format("pipeline_parallel {} does not divide the {} layers", pipeline,
                               plan.model.layers);
      } else {
        splits.push_back({tensor, pipeline, given.batch.value_or(1)});
      }
    }
  }
  if (splits.empty()) {
    fail(ErrorKind::bad_input, "the plan does not divide: {}", obstacle);
  }
  return splits;
}

}  // namespace

Ranking<TrainingLayout> rank_training(const Plan& plan, const Machine& machine, size_t keep) {
  return TrainingSearch(plan, machine, keep).run();
}

Ranking<ServingLayout> rank_serving(const Plan& plan, const Machine& machine, size_t keep) {
  const InferencePlan& given = *plan.inference;
  Ranking<ServingLayout> ranking;
  Shortlist<std::pair<double, double>, ServingLayout> shortlist(keep);
  std::optional<MemoryUse> smallest;
  std::optional<Serving> quickest;
  const bool pipelined = given.pipeline_parallel.has_value();
  std::map<std::int64_t, int> depths_by_tensor;
  const std::vector<ServingLayout> splits = serving_splits(plan, machine);
  double fewest_gpus = HUGE_VAL;
  for (const ServingLayout& layout : splits) {
    if (serve(plan, machine, layout).memory.total_bytes() <= machine.usable_bytes) {
      fewest_gpus = std::min(fewest_gpus, real(layout.gpus()));
    }
  }
  for (ServingLayout layout : splits) {
    // Stages are for models that do not fit otherwise. Past the first two depths that fit, or four
    // times the GPUs that would do, the gains here would be lost to uneven requests, which the
    // model does not see.
    if (!pipelined && (depths_by_tensor[layout.tensor] >= 2 ||
                       (layout.pipeline > 1 && real(layout.gpus()) > 4 * fewest_gpus))) {
      continue;
    }
    ++ranking.tried;
    Serving serving = serve(plan, machine, layout);
    if (!smallest || serving.memory.total_bytes() < smallest->total_bytes()) {
      smallest = serving.memory;
    }
    if (serving.memory.total_bytes() > machine.usable_bytes) {
      continue;
    }
    ++depths_by_tensor[layout.tensor];
    if (!quickest || lateness(given, serving) < lateness(given, *quickest)) {
      quickest = serving;
    }
    if (lateness(given, serving) <= 1) {
      ++ranking.fitting;
      layout = given.batch ? layout : with_largest_batch(plan, machine, layout);
      serving = serve(plan, machine, layout);
      const double gpus = real(layout.gpus());
      shortlist.offer({given.requests_per_s ? gpus * replicas_needed(given, serving) : 0,
                       -serving.tokens_per_s / gpus},
                      layout);
    }
  }
  if (!quickest) {
    fail(ErrorKind::bad_input, "the plan does not fit: at the least it {}",
         describe_overflow(*smallest, machine));
  }
  if (ranking.fitting == 0) {
    fail(ErrorKind::bad_input,
         "no layout of {} meets the latency objective: the nearest takes {} to the first token and "
         "{} for each after it",
         machine.name, format_duration(quickest->first_token_s),
         format_duration(quickest->output_token_s));
  }
  ranking.best = shortlist.layouts();
  return ranking;
}

}  // namespace fabricbench::planning
