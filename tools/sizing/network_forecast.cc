#include "tools/sizing/network_forecast.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "domain/backend.h"
#include "domain/params.h"
#include "domain/training_step.h"
#include "tools/sizing/network_fit.h"

namespace fabricbench::sizing {
namespace {

// Past this many gradient buckets, several are simulated as one, to bound the time it takes.
constexpr double kMostBuckets = 4096;

struct StepReading {
  const pb::Task* task = nullptr;
  TrainingStep step;
  Crowding crowding;

  std::uint32_t nodes() const { return task->nodes_size(); }
  std::uint32_t ranks_per_node() const { return task->ranks() / nodes(); }
};

// One training step's readings, by nodes.
using StepSeries = std::map<std::uint32_t, StepReading>;

template <typename Forecast>
void set_measured(double measured_us, bool fitted, Forecast& forecast) {
  forecast.set_measured_time_us(measured_us);
  forecast.set_error_percent(100 * ((forecast.time_us() / measured_us) - 1));
  forecast.set_held_out(!fitted);
}

// By the step's parameters. Of two readings of one case, the later run's counts.
std::map<std::string, StepSeries> collect_steps(const std::vector<pb::Run>& runs) {
  std::map<std::string, StepSeries> steps;
  for (const pb::Run& run : runs) {
    for (const pb::Task& task : run.tasks()) {
      if (!benchmark_of(run, task).is_training_step() || task.status() != pb::TASK_STATUS_OK ||
          task.nodes().empty() || task.ranks() < static_cast<std::uint32_t>(task.nodes_size())) {
        continue;
      }
      for (const pb::Point& point : task.points()) {
        if (const auto step = training_step_of(benchmark_of(run, task), point)) {
          const StepReading reading{
              .task = &task, .step = *step, .crowding = crowding_of(run, task)};
          steps[fmt::format("{} ranks_per_node={} {}", name_of(task.backend()),
                            reading.ranks_per_node(), format_params(point.params()))]
               [reading.nodes()] = reading;
        }
      }
    }
  }
  return steps;
}

// A step on `nodes`, from the sizes and computing times of a reading on some other number.
class StepProjection {
 public:
  StepProjection(const StepReading& from, const SweepModel& all_reduce, std::uint32_t nodes)
      : from_(from),
        all_reduce_(all_reduce),
        nodes_(nodes),
        work_(from.step.scales_strongly ? static_cast<double>(from.nodes()) / nodes : 1),
        slowdown_(work_ * from.crowding.slowdown(nodes) / from.crowding.slowdown(from.nodes())) {}

  // A rank's work, as a multiple of what it had in the reading.
  double work() const { return work_; }
  double compute_us() const { return slowdown_ * from_.step.compute_us; }
  double time_us() const { return compute_us() + exposed_us(); }

 private:
  // A bucket goes when the layer that fills it is done and the bucket before it has gone.
  double exposed_us() const {
    const double tensor = real(from_.step.tensor_parallel);
    const double per_node = from_.ranks_per_node();
    const auto spanned = static_cast<std::uint32_t>(nodes_ / std::max(1.0, tensor / per_node));
    const double total = from_.step.gradient_bytes;
    if (spanned < 2 || total <= 0) {
      return 0;
    }
    // Each rank of a tensor group reduces its own gradients, over the same NICs.
    const double groups = std::min(tensor, per_node);
    const double layers = real(from_.step.layers);
    const double backward_us = slowdown_ * from_.step.backward_us;
    const double bucket = from_.step.bucket_bytes;
    const double batch = bucket * std::ceil(total / bucket / kMostBuckets);
    double free_us = 0;
    for (int i = 0; i * batch < total; ++i) {
      const double bytes = std::min(batch, total - (i * batch));
      const double each = std::min(bytes, bucket);
      const double done = std::ceil((((i * batch) + bytes) / total * layers) - 1e-9) / layers;
      free_us = std::max(free_us, done * backward_us) +
                (bytes / each * all_reduce_.time_us(spanned, each * groups));
    }
    return free_us - backward_us;
  }

  const StepReading& from_;
  const SweepModel& all_reduce_;
  std::uint32_t nodes_;
  double work_;
  double slowdown_;
};

pb::TrainStepForecast forecast_step(const StepReading& from, const SweepModel& all_reduce,
                                    std::uint32_t nodes) {
  const double measured_us = from.step.time_us;
  const double modelled_us = StepProjection(from, all_reduce, from.nodes()).time_us();
  const StepProjection step(from, all_reduce, nodes);
  // What the model misses in the reading is carried over. With tensor parallelism that is mostly
  // the sums within each group, which follow a rank's work and not the number of nodes.
  const double time_us =
      std::max(step.compute_us(), from.step.tensor_parallel > 1
                                      ? step.time_us() + ((measured_us - modelled_us) * step.work())
                                      : step.time_us() * measured_us / modelled_us);
  pb::TrainStepForecast forecast;
  forecast.set_nodes(nodes);
  forecast.set_time_us(time_us);
  forecast.set_compute_time_us(step.compute_us());
  forecast.set_exposed_communication_us(time_us - step.compute_us());
  if (const double rate = from.step.tokens_per_s; rate > 0) {
    forecast.set_tokens_per_s(rate * measured_us / time_us * step.work() * nodes / from.nodes());
  }
  forecast.set_from_nodes(from.nodes());
  forecast.set_model_error_percent(100 * ((modelled_us / measured_us) - 1));
  return forecast;
}

class Forecaster {
 public:
  Forecaster(const std::vector<pb::Run>& runs, const NetworkQuestion& question)
      : runs_(runs), question_(question) {}

  pb::NetworkForecast forecast() {
    std::vector<const pb::Run*> pointers;
    pointers.reserve(runs_.size());
    for (const pb::Run& run : runs_) {
      pointers.push_back(&run);
      document_.add_runs(run.id());
    }
    const std::vector<Sweep> sweeps = collect_sweeps(pointers);
    choose_targets(sweeps);
    const FabricShape fabric = read_fabric(sweeps);
    for (const Sweep& sweep : sweeps) {
      if (auto model = SweepModel::fit(sweep, question_.fit_nodes, fabric)) {
        add_collective(sweep, *model);
        models_.push_back(std::move(*model));
      }
    }
    for (const auto& [params, series] : collect_steps(runs_)) {
      add_steps(params, series);
    }
    basis_.add_to(document_);
    return document_;
  }

 private:
  bool is_fitted(std::uint32_t nodes) const {
    return question_.fit_nodes.empty() || question_.fit_nodes.contains(nodes);
  }

  void note(const std::string& text) {
    if (std::ranges::count(basis_.notes, text) == 0) {
      basis_.notes.push_back(text);
    }
  }

  void choose_targets(const std::vector<Sweep>& sweeps) {
    std::set<std::uint32_t> measured;
    for (const Sweep& sweep : sweeps) {
      for (const auto& [nodes, by_size] : sweep.times_us) {
        measured.insert(nodes);
      }
    }
    if (measured.empty()) {
      fail(ErrorKind::bad_input,
           "there is no collective on two or more nodes in run {}; measure some with `fabricbench "
           "run scaling`",
           join(to_vector(document_.runs()), ", "));
    }
    for (const std::uint32_t nodes : question_.fit_nodes) {
      if (!measured.contains(nodes)) {
        fail(ErrorKind::bad_input, "no collective was measured on {}; there are some on {}",
             count_of(nodes, "node"), fmt::join(measured, ", "));
      }
    }
    targets_ = question_.nodes;
    if (targets_.empty()) {
      std::ranges::copy_if(measured, std::inserter(targets_, targets_.end()),
                           [&](std::uint32_t nodes) { return !is_fitted(nodes); });
    }
    if (targets_.empty()) {
      targets_ = {2 * *measured.rbegin(), 4 * *measured.rbegin()};
    }
  }

  FabricShape read_fabric(const std::vector<Sweep>& sweeps) {
    std::uint32_t ranks_per_node = 1;
    for (const Sweep& sweep : sweeps) {
      if (!runs_on_host(sweep.backend)) {
        ranks_per_node = std::max(ranks_per_node, sweep.ranks_per_node);
      }
    }
    const pb::Manifest& manifest = runs_.front().manifest();
    const int rails = manifest.nodes().empty() || runs_.front().origin() != pb::ORIGIN_MEASURED
                          ? 0
                          : manifest.nodes(0).inventory().rails_size();
    const double nics =
        rails > 0 && !question_.fabric.nics_per_node
            ? basis_.use("nics_per_node", rails, pb::PROVENANCE_MEASURED, "the run's inventory")
            : basis_.given_or_assumed("nics_per_node", question_.fabric.nics_per_node,
                                      ranks_per_node, "one for each GPU; the run does not say");
    return describe_fabric(question_.fabric, static_cast<std::int64_t>(nics), manifest.topology(),
                           basis_);
  }

  void add_collective(const Sweep& sweep, const SweepModel& model) {
    const auto& [most_nodes, sizes] = *model.fitted().times_us.rbegin();
    for (const std::uint32_t nodes : targets_) {
      for (const auto& [bytes, time_us] : sizes) {
        pb::CollectiveForecast& forecast = *document_.add_collectives();
        forecast.set_benchmark(sweep.benchmark);
        forecast.set_fit(document_.fits_size());
        forecast.set_nodes(nodes);
        forecast.set_size_bytes(bytes);
        forecast.set_time_us(model.time_us(nodes, static_cast<double>(bytes)));
        forecast.set_busbw_gb_per_s(model.busbw_gb_per_s(nodes, static_cast<double>(bytes)));
        forecast.set_pattern(model.pattern_name());
        if (sweep.times_us.contains(nodes) && sweep.times_us.at(nodes).contains(bytes)) {
          set_measured(sweep.times_us.at(nodes).at(bytes), is_fitted(nodes), forecast);
        }
      }
    }
    *document_.add_fits() = model.summary();
    if (model.latency_bound()) {
      note(sweep.benchmark + " has no size large enough to show the network's bandwidth");
    }
    if (model.fitted().times_us.size() == 1) {
      note(sweep.benchmark + " is fitted on one number of nodes, so its growth is assumed");
    }
    if (most_nodes == 2 && sweep.ranks_per_node > 1 && sweep.algorithm != "ring") {
      note(
          "two nodes can exceed what their NICs carry unless the algorithm is ring, so this may "
          "flatter larger clusters");
    }
    if (sweep.crowding.share_per_node > 0) {
      note(
          "the agents shared a processor; added nodes are taken to share it too, which lengthens "
          "computing and each step's latency");
    }
  }

  // The all-reduce to predict the step with. It must have the step's backend and ranks on a node.
  // Of several, one with the step's algorithm is best, and then the one with the most sizes.
  const SweepModel* all_reduce_for(const StepReading& step) const {
    const auto rank = [&](const SweepModel& model) {
      const Sweep& sweep = model.fitted();
      return std::tuple(sweep.collective == Collective::all_reduce &&
                            sweep.backend == step.task->backend() &&
                            sweep.ranks_per_node == step.ranks_per_node(),
                        sweep.algorithm == step.task->controls().algorithm(),
                        sweep.times_us.rbegin()->second.size());
    };
    const auto best = std::ranges::max_element(models_, {}, rank);
    return best != models_.end() && std::get<0>(rank(*best)) ? &*best : nullptr;
  }

  void add_steps(const std::string& params, const StepSeries& series) {
    const std::string& benchmark = series.begin()->second.task->benchmark();
    // The reading on the most nodes that is not held out.
    const StepReading* from = nullptr;
    for (const auto& [nodes, reading] : series) {
      if (is_fitted(nodes)) {
        from = &reading;
      }
    }
    const SweepModel* all_reduce = from != nullptr ? all_reduce_for(*from) : nullptr;
    if (all_reduce == nullptr) {
      note(benchmark +
           " is not predicted where the fitted nodes lack it or an all_reduce with as "
           "many ranks on a node");
      return;
    }
    for (const std::uint32_t nodes : targets_) {
      if (std::fmod(static_cast<double>(nodes) * from->ranks_per_node(),
                    real(from->step.tensor_parallel)) != 0) {
        note(fmt::format("{}'s tensor_parallel does not divide the ranks of {} nodes", benchmark,
                         nodes));
        continue;
      }
      const bool known = series.contains(nodes);
      pb::TrainStepForecast& forecast = *document_.add_train_steps() =
          forecast_step(known && is_fitted(nodes) ? series.at(nodes) : *from, *all_reduce, nodes);
      forecast.set_params(params);
      if (known) {
        set_measured(series.at(nodes).step.time_us, is_fitted(nodes), forecast);
      }
    }
  }

  const std::vector<pb::Run>& runs_;
  const NetworkQuestion& question_;
  std::set<std::uint32_t> targets_;
  std::vector<SweepModel> models_;
  Basis basis_;
  pb::NetworkForecast document_;
};

}  // namespace

pb::NetworkForecast forecast_network(const std::vector<pb::Run>& runs,
                                     const NetworkQuestion& question) {
  return Forecaster(runs, question).forecast();
}

}  // namespace fabricbench::sizing
