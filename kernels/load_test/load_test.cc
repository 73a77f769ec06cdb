#include <algorithm>
#include <numeric>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "domain/params.h"
#include "kernels/harness/benchmark.h"
#include "kernels/load_test/generator.h"

namespace fabricbench {
namespace {

constexpr size_t kLoadStages = 10;
// A stress test has found the limit when its best and its worst rate are this close.
constexpr double kStressPrecision = 1.03;
constexpr double kStressGrowth = 3;
// As a share of a core.
constexpr double kBusiestGenerator = 0.9;

// One case of load_test, as every generator runs it. All of them see the same merged tallies, and
// so take the same turns.
class LoadTest {
 public:
  LoadTest(Context& context, const Params& params)
      : context_(context), params_(params), duration_s_(params.at(param_key::kDuration).number()) {
    settings_ = {.target = allowed_target(),
                 .lengths = {number("prompt_tokens"), number("output_tokens"),
                             number("length_spread_percent") / 100},
                 .objective_s = number("objective_s"),
                 .timeout_s = number("request_timeout_s"),
                 .most_connections = static_cast<size_t>(number("connections"))};
  }

  void run() {
    const std::string& profile = params_.at("profile").text();
    if (profile == "stress") {
      search_for_limit();
      return;
    }
    std::vector<LoadStage> stages = {stage_of(1, 1)};
    if (profile == "spike") {
      stages = {stage_of(1.0 / 3, 1), stage_of(1.0 / 6, number("spike_factor")), stage_of(0.5, 1)};
    } else if (profile != "constant") {
      stages.resize(kLoadStages);
      for (size_t i = 0; i < kLoadStages; ++i) {
        stages[i] = stage_of(1.0 / kLoadStages,
                             profile == "ramp" ? static_cast<double>(i + 1) / kLoadStages : 1);
      }
    }
    const LoadRecord record = generate(stages);
    Tally all;
    for (const Tally& tally : record.stages) {
      all.merge(tally);
    }
    pb::Point whole = point_of(all, duration_s_, record);
    (*whole.mutable_metrics())["mean_in_flight_count"] = record.request_seconds / record.elapsed_s;
    describe_profile(profile, stages, record, whole);
    report(whole);
    for (size_t i = 0; stages.size() > 1 && i < stages.size(); ++i) {
      report_stage(i, point_of(record.stages[i], stages[i].duration_s, record));
    }
    // The other profiles are meant to overload it.
    if (all.latency.count == 0 ||
        ((profile == "constant" || profile == "endurance") && has_too_many_errors(all))) {
      fail_for_errors(all);
    }
  }

 private:
  double number(const char* key) const {
    return params_.at(key).has_integer() ? static_cast<double>(params_.at(key).integer())
                                         : params_.at(key).number();
  }
  bool is_closed_loop() const { return params_.count("concurrency") > 0; }

  pb::LoadTarget allowed_target() const {
    const auto& targets = context_.launch().config().targets();
    const std::string wanted = lookup(params_, param_key::kTarget).value_or(pb::Value()).text();
    std::vector<std::string> names;
    const pb::LoadTarget* chosen = nullptr;
    for (const pb::LoadTarget& target : targets) {
      chosen =
          target.name() == wanted || (wanted.empty() && targets.size() == 1) ? &target : chosen;
      names.push_back(target.name());
    }
    // All give up together, or the others would wait for this one.
    const bool is_missing_somewhere = context_.any_rank(chosen == nullptr);
    if (chosen != nullptr && is_missing_somewhere) {
      fail(ErrorKind::unsupported, "another agent of the task may not send to {}", chosen->name());
    }
    if (chosen != nullptr) {
      return *chosen;
    }
    fail(ErrorKind::unsupported, "{}",
         names.empty()
             ? "the agent's operator has allowed no target, with --allow-target or --config"
             : "set target to one that the agent's operator has allowed: " + join(names, ", "));
  }

  // This generator's part of `factor` times the job's load.
  LoadStage stage_of(double share_of_time, double factor) const {
    const auto ranks = static_cast<size_t>(context_.task().ranks_size());
    LoadStage stage{.duration_s = duration_s_ * share_of_time,
                    .rate_per_s = number("rate") * factor / static_cast<double>(ranks)};
    if (is_closed_loop()) {
      stage.concurrency =
          (static_cast<size_t>(std::clamp(std::round(number("concurrency") * factor), 1.0, 1e6)) +
           ranks - 1 - context_.launch().rank()) /
          ranks;
    }
    return stage;
  }

  LoadRecord generate(const std::vector<LoadStage>& stages) {
    context_.any_rank(false);
    const LoadRecord own = generate_load(
        settings_, stages, context_.seed((++rounds_ << 20U) + context_.launch().rank()));
    LoadRecord all;
    for (const std::string& blob : context_.gather(own.serialize())) {
      all.merge(LoadRecord::parse(blob));
    }
    return all;
  }

  bool has_too_many_errors(const Tally& tally) const {
    return static_cast<double>(tally.error_count()) >
           static_cast<double>(tally.due) * number("error_budget_percent") / 100;
  }

  bool meets_objective(const Tally& tally) const {
    const Histogram& judged = tally.first_token.count > 0 ? tally.first_token : tally.latency;
    return judged.count > 0 && !has_too_many_errors(tally) &&
           judged.quantile_us(0.99) <= settings_.objective_s * 1e6;
  }

  static std::string describe_errors(const Tally& tally) {
    std::vector<std::string> causes;
    causes.reserve(tally.errors.size());
    for (const auto& [cause, count] : tally.errors) {
      causes.push_back(fmt::format("{} x {}", count, printable(cause)));
    }
    return join_some(causes, "; ", 5);
  }

  [[noreturn]] static void fail_for_errors(const Tally& tally) {
    fail(ErrorKind::failed, "{}",
         tally.due == 0 ? "no request was due; raise the rate or the duration"
                        : fmt::format("{} of {} failed: {}", tally.error_count(),
                                      count_of(tally.due, "request"), describe_errors(tally)));
  }

  // A backlog of replies that goes on after the stage has ended stretches it; a few stragglers do
  // not.
  static double busy_s(const Tally& tally, double stage_s) {
    constexpr double kMost = 0.98;
    const Histogram& times = tally.reply_times;
    const double span_s =
        times.count > 0 ? (times.quantile_us(kMost) - times.quantile_us(0)) / kMost / 1e6 : 0;
    return span_s > 1.01 * stage_s ? span_s : stage_s;
  }

  // From sending to the end of the reply.
  static double mean_service_us(const Tally& tally) {
    return tally.latency.count > 0 ? tally.latency.mean_us() - tally.lag.mean_us() : HUGE_VAL;
  }

  static std::optional<std::string> generator_limit(const Tally& tally, const LoadRecord& record) {
    const double lag_us = tally.lag.count > 0 ? tally.lag.quantile_us(0.99) : 0;
    if (record.busy_share > kBusiestGenerator) {
      return fmt::format("it used {:.0f}% of a core", 100 * record.busy_share);
    }
    const bool matters =
        lag_us > 5000 && (tally.latency.count == 0 || lag_us > tally.latency.quantile_us(0.99) / 2);
    return matters ? std::optional(fmt::format("1% of the requests left {} late",
                                               format_duration(lag_us / 1e6)))
                   : std::nullopt;
  }

  static pb::Point point_of(const Tally& tally, double stage_s, const LoadRecord& record) {
    pb::Point point;
    auto& metrics = *point.mutable_metrics();
    const auto add_percentiles = [&](const std::string& name, const Histogram& times) {
      for (const int percent : times.count > 0 ? std::vector{50, 95, 99} : std::vector<int>{}) {
        metrics[fmt::format("{}_p{}_us", name, percent)] = times.quantile_us(percent / 100.0);
      }
    };
    add_percentiles("latency", tally.latency);
    add_percentiles("first_token", tally.first_token);
    add_percentiles("inter_token", tally.between_tokens);
    metrics["request_count"] = static_cast<double>(tally.due);
    metrics["offered_per_s"] = static_cast<double>(tally.due) / stage_s;
    metrics["achieved_per_s"] = static_cast<double>(tally.latency.count) / busy_s(tally, stage_s);
    if (tally.due > 0) {
      metrics["error_percent"] =
          100.0 * static_cast<double>(tally.error_count()) / static_cast<double>(tally.due);
      metrics["generator_lag_p99_us"] = tally.lag.quantile_us(0.99);
    }
    if (tally.latency.count > 0) {
      metrics["latency_mean_us"] = tally.latency.mean_us();
    }
    if (tally.first_token.count > 0) {
      metrics["tokens_per_s"] = static_cast<double>(tally.tokens) / busy_s(tally, stage_s);
    }
    if (!tally.errors.empty()) {
      point.add_remarks("errors: " + describe_errors(tally));
    }
    if (const auto limit = generator_limit(tally, record)) {
      point.add_remarks(fmt::format(
          "the generator was the bottleneck: {}; use more agents or connections", *limit));
    }
    return point;
  }

  void describe_profile(const std::string& profile, const std::vector<LoadStage>& stages,
                        const LoadRecord& record, pb::Point& whole) const {
    auto& metrics = *whole.mutable_metrics();
    if (profile == "ramp") {
      const size_t met = std::ranges::find_if_not(record.stages,
                                                  [&](const Tally& tally) {
                                                    return tally.due == 0 || meets_objective(tally);
                                                  }) -
                         record.stages.begin();
      for (size_t i = 0; i < met; ++i) {
        if (record.stages[i].due > 0) {
          metrics["highest_rate_per_s"] =
              static_cast<double>(record.stages[i].due) / stages[i].duration_s;
        }
      }
      const bool none_met = metrics.count("highest_rate_per_s") == 0;
      if (none_met || met == stages.size()) {
        whole.add_remarks(none_met ? "even the first stage missed the objective"
                                   : "every stage met the objective, so its limit is higher");
      }
    } else if (profile == "spike") {
      // It has recovered where under a twentieth of the requests from then on miss the objective,
      // and under a fifth of those in the next few slices.
      const auto share_missed = [&](size_t from, size_t count) {
        const auto sum = [&](const std::vector<std::uint64_t>& counts) {
          const auto some = std::span(counts).subspan(from, std::min(count, kLoadSlices - from));
          return static_cast<double>(std::reduce(some.begin(), some.end()));
        };
        return sum(record.missed_by_slice) / std::max(1.0, sum(record.due_by_slice));
      };
      const size_t last = kLoadSlices * 19 / 20;
      size_t slice = kLoadSlices / 2;
      while (slice < last &&
             (share_missed(slice, kLoadSlices) >= 0.05 || share_missed(slice, 3) >= 0.2)) {
        ++slice;
      }
      if (slice < last) {
        metrics["recovery_s"] = duration_s_ * ((static_cast<double>(slice) / kLoadSlices) - 0.5);
      } else {
        whole.add_remarks("it had not recovered from the spike when the test ended");
      }
    } else if (profile == "endurance" && record.stages.front().latency.count > 0 &&
               record.stages.back().latency.count > 0) {
      metrics["latency_growth_percent"] = 100 * ((record.stages.back().latency.quantile_us(0.5) /
                                                  record.stages.front().latency.quantile_us(0.5)) -
                                                 1);
    }
  }

  // Raises the load until the objective is missed, and then halves the gap. Each stage starts with
  // no request open.
  void search_for_limit() {
    std::vector<pb::Point> points;
    pb::Point summary;
    auto& metrics = *summary.mutable_metrics();
    double met = 0;
    double missed = HUGE_VAL;
    bool saturated = false;
    double most_achieved_per_s = 0;
    double least_service_us = HUGE_VAL;
    while (points.size() < kLoadStages && missed > met * kStressPrecision) {
      const double factor =
          std::isinf(missed) ? std::max(1.0, met * kStressGrowth) : (met + missed) / 2;
      const LoadRecord record = generate({stage_of(1.0 / kLoadStages, factor)});
      const Tally& tally = record.stages.front();
      if (points.empty() && tally.latency.count == 0) {
        fail_for_errors(tally);
      }
      const auto& seen =
          points.emplace_back(point_of(tally, duration_s_ / kLoadStages, record)).metrics();
      // Requests also wait for a connection when the server has let them all fill up.
      least_service_us = std::min(least_service_us, mean_service_us(tally));
      const bool server_is_queueing =
          record.busy_share <= kBusiestGenerator && mean_service_us(tally) > 2 * least_service_us;
      if (const auto limit = generator_limit(tally, record); limit && !server_is_queueing) {
        if (points.size() == 1) {
          fail(ErrorKind::failed,
               "even the first stage could not be offered: {}; start from a lower rate, or use "
               "more agents or connections",
               *limit);
        }
        summary.add_remarks(
            "the generator was the bottleneck, so the server's limit may be higher");
        break;
      }
      most_achieved_per_s = std::max(most_achieved_per_s, seen.at("achieved_per_s"));
      if (meets_objective(tally)) {
        met = factor;
        // A short stage can end before an overload shows in its latency.
        metrics["highest_rate_per_s"] = seen.at("achieved_per_s");
      } else {
        const double kept_up = seen.at("achieved_per_s") / seen.at("offered_per_s");
        saturated |= kept_up < 0.9 || is_closed_loop();
        missed = std::max(met, factor * std::min(1.0, 1.1 * kept_up));
      }
    }
    if (saturated) {
      metrics["capacity_per_s"] = most_achieved_per_s;
    }
    if (met == 0 || (std::isinf(missed) && summary.remarks().empty())) {
      summary.add_remarks(met == 0 ? "no stage met the objective"
                                   : "every stage met the objective; start from a higher rate");
    }
    report(summary);
    for (size_t i = 0; i < points.size(); ++i) {
      report_stage(i, points[i]);
    }
  }

  void report_stage(size_t index, pb::Point point) const {
    (*point.mutable_params())["stage"] = integer_value(index + 1);
    report(point);
  }

  void report(pb::Point point) const {
    if (context_.launch().rank() == 0) {
      (*point.mutable_params())[param_key::kTarget] = text_value(settings_.target.name());
      // A reply that is not right counts among the errors.
      point.set_wrong(0);
      point.set_merged(true);
      context_.report(std::move(point));
    }
  }

  Context& context_;
  const Params& params_;
  double duration_s_;
  LoadSettings settings_;
  std::uint64_t rounds_ = 0;
};

std::vector<ParamDeclaration> load_test_params() {
  const auto param = [](const char* name, pb::ParamType type, const char* fallback, double least,
                        double most, const char* description) {
    return ParamDeclaration{.name = name,
                            .type = type,
                            .description = description,
                            .host_default = fallback,
                            .minimum = least,
                            .maximum = most};
  };
  return {
      param(param_key::kTarget, pb::PARAM_TYPE_TEXT, "", 0, 0,
            "the name that the agents' operator gave it; by default the only one"),
      {.name = "profile",
       .type = pb::PARAM_TYPE_CHOICE,
       .description = "how the load changes",
       .host_default = "constant",
       .choices = {"constant", "ramp", "spike", "stress", "endurance"}},
      param("rate", pb::PARAM_TYPE_NUMBER, "10", 1e-3, 1e7,
            "requests a second from all agents together; a ramp ends there, and a stress test "
            "starts"),
      param("concurrency", pb::PARAM_TYPE_INTEGER, "", 1, 1e6,
            "keep this many requests open, in place of a rate"),
      param("duration", pb::PARAM_TYPE_DURATION, "30s", 0.1, 7 * 86400, "of all stages together"),
      param(
          "objective", pb::PARAM_TYPE_DURATION, "1s", 1e-6, 3600,
          "for the 99th percentile of the latency, or in a stream of the time to the first token"),
      param("error_budget", pb::PARAM_TYPE_PERCENT, "1%", 0, 100,
            "the share of requests that may fail"),
      param("request_timeout", pb::PARAM_TYPE_DURATION, "60s", 1e-3, 3600,
            "from when a request was due"),
      param("spike_factor", pb::PARAM_TYPE_NUMBER, "5", 1, 1000, "times the load"),
      param("prompt_tokens", pb::PARAM_TYPE_INTEGER, "256", 1, 1e6, "the mean length of a prompt"),
      param("output_tokens", pb::PARAM_TYPE_INTEGER, "128", 1, 1e6, "the mean of max_tokens"),
      param("length_spread", pb::PARAM_TYPE_PERCENT, "30%", 0, 300,
            "the standard deviation of both, over their mean"),
      param("connections", pb::PARAM_TYPE_INTEGER, "4096", 1, 60000,
            "the most that one agent opens")};
}

std::vector<MetricDeclaration> load_test_metrics() {
  const auto lower = [](const std::string& name, const std::string& description, bool headline) {
    return MetricDeclaration{
        .name = name, .description = description, .higher_is_better = false, .headline = headline};
  };
  std::vector<MetricDeclaration> metrics = {
      {.name = "highest_rate_per_s",
       .description = "the most that met the objective, in a ramp or a stress test"},
      {.name = "capacity_per_s",
       .description = "the most that an overloaded server achieved, in a stress test"}};
  for (const auto& [name, what] :
       {std::pair("latency", "from when a request was due to the end of its reply"),
        {"first_token", "from when it was due to its first token"},
        {"inter_token", "between two events with text"}}) {
    for (const int percent : {99, 95, 50}) {
      metrics.push_back(lower(fmt::format("{}_p{}_us", name, percent), what, percent != 95));
    }
  }
  metrics.insert(
      metrics.end(),
      {{.name = "offered_per_s", .description = "requests that were due"},
       {.name = "achieved_per_s", .description = "requests that succeeded"},
       {.name = "tokens_per_s", .description = "output tokens of those"},
       lower("error_percent", "requests that failed or timed out", true),
       lower("recovery_s", "from the end of a spike until requests meet the objective again", true),
       lower("latency_growth_percent",
             "the last tenth's median over the first's, in an endurance test", true),
       lower("latency_mean_us", "of the requests that succeeded", false),
       lower("mean_in_flight_count", "requests that were due and unanswered, on average", false),
       lower("generator_lag_p99_us", "how late requests were sent", false),
       {.name = "request_count", .description = "that were due", .headline = false}});
  return metrics;
}

}  // namespace

Benchmark load_test_benchmark() {
  return {
      .spec = declare(
          {.name = "load_test",
           .description =
               "Requests from all agents to an inference endpoint that their operator has allowed",
           .scope = pb::SCOPE_NODE,
           .only_on = Processor::host,
           .params = load_test_params(),
           .metrics = load_test_metrics(),
           .timed = false,
           .spans_nodes = true}),
      .run_case = [](Context& context, const Params& params) { LoadTest(context, params).run(); },
      .needs_device = false};
}

}  // namespace fabricbench
