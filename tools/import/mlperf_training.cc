// The :::MLLOG lines of a training log, among whatever else the job printed.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "common/text.h"
#include "engine/import/logged_benchmarks.h"
#include "tools/import/suites.h"

namespace fabricbench {
namespace {

constexpr std::string_view kEventMark = ":::MLLOG";

struct TrainingEvent {
  std::string key;
  std::string value;
  std::string status;
  std::optional<double> time_ms;
};

std::string text_under(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// Nothing for the many events that say nothing of the result, or for one that is cut off.
std::optional<TrainingEvent> read_training_event(std::string_view line) {
  if (line.find("\"submission_") == std::string_view::npos &&
      line.find("\"run_st") == std::string_view::npos &&
      line.find("\"init_start\"") == std::string_view::npos) {
    return std::nullopt;
  }
  // From a stream, so that another rank's output after the object does no harm.
  std::istringstream stream{std::string(line)};
  nlohmann::json object;
  try {
    stream >> object;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
  TrainingEvent event{.key = text_under(object, "key"), .value = text_under(object, "value")};
  if (const auto time = object.find("time_ms"); time != object.end() && time->is_number()) {
    event.time_ms = time->get<double>();
  }
  if (const auto metadata = object.find("metadata"); metadata != object.end()) {
    event.status = text_under(*metadata, "status");
  }
  return event;
}

struct TrainingAttempt {
  int line = 1;
  std::map<std::string, std::string> submission;
  std::optional<double> start_ms;
  std::optional<TrainingEvent> stop;
};

// Every rank may log each event, so a new run begins only after a stop, or with a new init_start.
void add_training_event(const TrainingEvent& event, int line,
                        std::vector<TrainingAttempt>& attempts) {
  const bool opens =
      event.key.starts_with("submission_") || event.key == "init_start" || event.key == "run_start";
  if (!opens && event.key != "run_stop") {
    return;
  }
  if (attempts.empty()) {
    attempts.push_back({.line = line});
  } else if (const TrainingAttempt& last = attempts.back();
             (event.key == "init_start" && last.start_ms && event.time_ms > last.start_ms) ||
             (last.stop && (event.key == "run_start" || (event.key == "submission_benchmark" &&
                                                         last.submission.contains(event.key))))) {
    attempts.push_back({.line = line, .submission = last.submission});
  }
  TrainingAttempt& attempt = attempts.back();
  if (event.key == "run_start") {
    if (!attempt.start_ms) {
      attempt.start_ms = event.time_ms;
    }
  } else if (event.key == "run_stop") {
    // One rank's failure stands, whatever the others log after it.
    if (!attempt.stop || attempt.stop->status == "success") {
      attempt.stop = event;
    }
  } else {
    attempt.submission[event.key] = event.value;
  }
}

SuiteResult training_result(const TrainingAttempt& attempt, const ResultsTree& tree) {
  const auto logged = [&](const char* key) { return lookup(attempt.submission, key).value_or(""); };
  // SYSTEM/MODEL, in a repository that says which version it holds.
  const bool in_tree = !tree.version.empty() && !tree.below.empty();
  SuiteResult result{.benchmark = kMlperfTraining,
                     .line = attempt.line,
                     .system = in_tree ? tree.system : logged("submission_platform"),
                     .params = {{"version", tree.version},
                                {"division", to_lower(logged("submission_division"))},
                                {"model", logged("submission_benchmark")}}};
  if (in_tree && result.params["model"].empty()) {
    result.params["model"] = tree.below.back();
  }
  if (!attempt.start_ms) {
    result.flaw = "the log has no run_start";
  } else if (!attempt.stop) {
    result.flaw = "the log has no run_stop, so the run did not finish";
  } else if (attempt.stop->status != "success") {
    result.flaw = "its run_stop has the status '" + attempt.stop->status + "', and not 'success'";
  } else if (const double time_ms = attempt.stop->time_ms.value_or(0) - *attempt.start_ms;
             time_ms > 0 && std::isfinite(time_ms)) {
    result.points.push_back({.metrics = {{"time_to_train_s", time_ms / 1e3}}});
  } else {
    result.flaw = "its run_stop is not later than its run_start";
  }
  return result;
}

}  // namespace

std::vector<SuiteResult> read_mlperf_training(const std::string& text, const ResultPlace& place) {
  std::vector<TrainingAttempt> attempts;
  int line = 1;
  size_t counted = 0;
  for (size_t at = text.find(kEventMark); at != std::string::npos;) {
    const size_t start = at + kEventMark.size();
    const size_t next = text.find(kEventMark, start);
    const std::string_view rest = std::string_view(text).substr(start, next - start);
    line += static_cast<int>(
        std::ranges::count(std::string_view(text).substr(counted, at - counted), '\n'));
    counted = at;
    if (const auto event = read_training_event(rest.substr(0, rest.find('\n')))) {
      add_training_event(*event, line, attempts);
    }
    at = next;
  }
  const ResultsTree tree = read_results_tree(place.path, "training");
  std::vector<SuiteResult> results;
  results.reserve(attempts.size());
  for (const TrainingAttempt& attempt : attempts) {
    results.push_back(training_result(attempt, tree));
  }
  return results;
}

}  // namespace fabricbench
