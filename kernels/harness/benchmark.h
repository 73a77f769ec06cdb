// What a benchmark is, and what it can ask of the worker that runs it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock/time_source.h"
#include "domain/backend.h"
#include "domain/params.h"
#include "domain/result_keys.h"
#include "kernels/harness/device.h"
#include "proto/worker_pipe.pb.h"

namespace fabricbench {

class Context : public Interface {
 public:
  virtual const pb::Launch& launch() const = 0;
  // A node-scope benchmark has one device for each of launch().gpus(); others have only device 0.
  virtual Device& device(size_t index) = 0;
  // Null unless the benchmark is a collective.
  virtual Communicator* communicator() = 0;
  // Waits for the task's other ranks, if they cooperate, and says whether any passed true.
  virtual bool any_rank(bool condition) = 0;
  // Gives every cooperating rank every rank's blob, in rank order, by way of the controller. No
  // blob may be empty.
  virtual std::vector<std::string> gather(const std::string& blob) = 0;
  // Waits until the round's other tasks have called this too, or the controller gives up on them.
  virtual void wait_for_round() = 0;
  // Adds the case's params and index to the point, where it has none of its own.
  virtual void report(pb::Point point) = 0;
  // Says that the case asks for no work.
  virtual void report_empty(const std::string& reason) = 0;

  // A fact that the rank's results depend on, beside those that its backend gives.
  virtual void record_condition(const std::string& /*name*/, const std::string& /*value*/) {}

  // What the sampler's budgets and rests go by. A device has its own timer.
  virtual TimeSource& time() { return real_time(); }

  void wait_for_ranks() { any_rank(false); }
  const pb::TaskSpec& task() const { return launch().task(); }
  bool on_gpu() const { return runs_on_gpus(task().backend()); }
  // Well mixed, the same on every rank, and different for each `stream`.
  std::uint64_t seed(std::uint64_t stream = 0) const {
    return scramble(sequence_word(task().seed(), (stream + 1) << 32));
  }
  // Throws unsupported, on all cooperating ranks alike, unless every one has this much free.
  void require_device_memory(std::uint64_t bytes);
};

// Measures one case and reports its points. Throwing unsupported gives up this case alone.
using CaseRunner = std::function<void(Context&, const Params&)>;

struct Benchmark {
  pb::BenchmarkSpec spec;
  CaseRunner run_case;
  // For a task with a FlowPlan, which has no Communicator. It connects the two ranks, and gives
  // what takes the place of run_case.
  std::function<CaseRunner(Context&)> connect_flows;
  // False if it never calls Context::device(), so that none has to be opened.
  bool needs_device = true;
  // It calls Communicator::start().
  bool overlaps_collectives = false;
};

// The fields of these three mean what they do in proto/job.proto.
struct ParamDeclaration {
  std::string name;
  pb::ParamType type = pb::PARAM_TYPE_UNSPECIFIED;
  std::string description;
  std::string host_default;
  std::string gpu_default;
  std::vector<std::string> choices;
  double minimum = 0;
  double maximum = 1e15;
  std::string coverage_metric;
  bool names_model = false;
};

struct MetricDeclaration {
  struct Decay {
    std::string start_metric;
    std::string end_metric;
  };
  struct Largest {
    std::string param;
    std::map<std::string, std::string> objectives;
    std::string remark_if_none;
  };

  std::string name;
  std::string description;
  bool higher_is_better = true;
  std::optional<double> peer_tolerance;
  bool per_watt = false;
  bool headline = true;
  bool sustained = false;
  std::optional<pb::Ceiling> measures;
  // From a choice parameter to those of its values at which the metric measures that ceiling.
  std::map<std::string, std::vector<std::string>> measures_only_at;
  std::optional<Decay> decay;
  std::optional<Largest> largest;
};

struct BenchmarkDeclaration {
  std::string name;
  std::string description;
  pb::Scope scope = pb::SCOPE_DEVICE;
  // It runs on the backends with this kind of processor. Absent: on all.
  std::optional<Processor> only_on;
  std::optional<pb::Resource> resource;
  std::vector<ParamDeclaration> params;
  std::vector<MetricDeclaration> metrics;
  // Its points come from the sampler, and so also have time_us and its statistics.
  bool timed = true;
  bool ranks_take_turns = false;
  std::uint32_t minimum_gpus = 0;
  bool needs_storage = false;
  std::string scaling_metric;
  std::vector<std::string> algorithms;
  bool probes_fabric = false;
  bool spans_nodes = false;
  bool runs_alone = false;
  bool is_training_step = false;
};

pb::BenchmarkSpec declare(const BenchmarkDeclaration& declaration);

}  // namespace fabricbench
