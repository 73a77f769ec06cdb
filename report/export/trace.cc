#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "report/export/exports.h"
#include "report/text/run_report.h"
#include "report/text/summarised_run.h"

namespace fabricbench {
namespace {

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Each node is a process and each of its ranks a thread. Times count from the run's submission.
class Timeline {
 public:
  explicit Timeline(const pb::Run& run) : zero_unix_ms_(run.submitted_unix_ms()) {
    for (const pb::Node& node : run.manifest().nodes()) {
      clock_offsets_s_[node.name()] = node.clock_offset_s();
    }
    const Track own = track("controller", "run");
    span(own, "queued", 0, since_zero_us(run.started_unix_ms()), "queueing");
    if (run.has_finished_unix_ms()) {
      span(own, run_title(run), since_zero_us(run.started_unix_ms()),
           since_zero_us(run.finished_unix_ms()), "run");
    }
  }

  void add(const pb::Task& task) {
    const std::int64_t start_us = since_zero_us(task.started_unix_ms());
    std::map<std::string, int> ranks_by_device;
    for (const pb::Rank& rank : task.rank_details()) {
      const std::string device = rank.node() + rank.device();
      const int twin = ranks_by_device[device]++;
      const Track own =
          track(rank.node(), fmt::format("{}{}{}", rank.device(),
                                         rank.has_interface() ? " " + rank.interface() : "",
                                         twin > 0 ? fmt::format(" #{}", twin + 1) : ""));
      const std::int64_t whole_us = since_zero_us(task.finished_unix_ms()) - start_us;
      const std::int64_t end_us =
          start_us + (rank.has_elapsed_s()
                          ? std::min(whole_us, static_cast<std::int64_t>(rank.elapsed_s() * 1e6))
                          : whole_us);
      span(own, task.benchmark(), start_us, end_us, "task",
           fmt::format(R"("task":{},"rank":{},"status":"{}","reason":{})", task.id(), rank.rank(),
                       name_of(rank.status()), json_string(rank.reason())));
      add_phases(rank, own, start_us, end_us);
    }
    for (const pb::PartTelemetry& part : task.telemetry()) {
      add_counters(part);
    }
  }

  std::string document() const {
    return R"({"displayTimeUnit":"ms","traceEvents":[)" + events_.substr(1) + "\n]}\n";
  }

 private:
  struct Track {
    size_t process;
    size_t thread;
  };

  static const char* category_of(pb::PhaseKind kind) {
    switch (kind) {
      case pb::PHASE_KIND_RENDEZVOUS:
        return "rendezvous";
      case pb::PHASE_KIND_MEASURING:
        return "measurement";
      case pb::PHASE_KIND_FINISHING:
        return "shut-down";
      default:
        return "start-up";
    }
  }

  // Each phase lasts until the next starts. Before the first, the worker was being started.
  void add_phases(const pb::Rank& rank, const Track& on, std::int64_t start_us,
                  std::int64_t end_us) {
    if (rank.timeline().empty()) {
      return;
    }
    std::string name = "starting the worker";
    pb::PhaseKind kind = pb::PHASE_KIND_STARTING;
    std::int64_t since_us = start_us;
    for (const pb::PhaseStart& next : rank.timeline()) {
      const std::int64_t next_us =
          std::min(end_us, start_us + static_cast<std::int64_t>(next.elapsed_us()));
      span(on, name, since_us, next_us, category_of(kind));
      name = next.name();
      kind = next.kind();
      since_us = next_us;
    }
    span(on, name, since_us, end_us, category_of(kind));
  }

  void add_event(const std::string& json) { events_ += ",\n" + json; }

  std::int64_t since_zero_us(std::int64_t unix_ms) const {
    return std::max<std::int64_t>(0, unix_ms - zero_unix_ms_) * 1000;
  }

  size_t process(const std::string& name) {
    const auto [entry, is_new] = processes_.try_emplace(name, processes_.size() + 1);
    if (is_new) {
      add_event(fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})",
                            entry->second, json_string(name)));
    }
    return entry->second;
  }

  Track track(const std::string& node, const std::string& name) {
    const size_t owner = process(node);
    // Threads are numbered apart from processes, since Perfetto takes a thread that has its
    // process's number for the main one.
    const auto [entry, is_new] = threads_.try_emplace({owner, name}, threads_.size() + 100'000);
    if (is_new) {
      add_event(
          fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                      owner, entry->second, json_string(name)));
    }
    return {owner, entry->second};
  }

  void span(const Track& on, const std::string& name, std::int64_t start_us, std::int64_t end_us,
            const char* category, const std::string& details = "") {
    add_event(fmt::format(
        R"({{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}}}})",
        json_string(name), category, on.process, on.thread, start_us,
        std::max<std::int64_t>(0, end_us - start_us), details));
  }

  void add_counters(const pb::PartTelemetry& part) {
    const size_t owner = process(part.node());
    const auto offset_ms =
        static_cast<std::int64_t>(lookup(clock_offsets_s_, part.node()).value_or(0) * 1e3);
    for (const pb::TelemetrySample& sample : part.samples()) {
      const auto count = [&](const char* name, bool present, double value) {
        if (present && std::isfinite(value)) {
          add_event(fmt::format(R"({{"ph":"C","name":{},"pid":{},"ts":{},"args":{{"{}":{}}}}})",
                                json_string(part.part()), owner,
                                since_zero_us(sample.unix_ms() - offset_ms), name, value));
        }
      };
      count("sm_clock_mhz", sample.has_sm_clock_mhz(), sample.sm_clock_mhz());
      count("power_w", sample.has_power_w(), sample.power_w());
      count("temperature_c", sample.has_temperature_c(), sample.temperature_c());
      count("clock_reasons", sample.has_clock_reasons(),
            static_cast<double>(sample.clock_reasons()));
    }
  }

  std::int64_t zero_unix_ms_;
  std::map<std::string, double> clock_offsets_s_;
  std::map<std::string, size_t> processes_;
  std::map<std::pair<size_t, std::string>, size_t> threads_;
  std::string events_;
};

}  // namespace

std::string run_as_trace(const pb::Run& run) {
  if (run.origin() != pb::ORIGIN_MEASURED || !run.has_started_unix_ms()) {
    fail(ErrorKind::bad_input, "run {} has no timeline, since it {}", run.id(),
         run.origin() == pb::ORIGIN_MEASURED ? "has not started" : "was " + name_of(run.origin()));
  }
  require_points(run, "it has no timeline");
  Timeline timeline(run);
  for (const pb::Task& task : run.tasks()) {
    if (task.has_started_unix_ms() && task.has_finished_unix_ms()) {
      timeline.add(task);
    }
  }
  return timeline.document();
}

}  // namespace fabricbench
