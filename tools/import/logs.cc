#include "tools/import/logs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "common/text_file.h"
#include "domain/params.h"
#include "tools/import/result_table.h"

namespace fabricbench {
namespace {

// What a collective's rows look like.
struct Signature {
  const char* name;
  bool reduces;
  bool rooted;
  // `count` is one rank's share of the size.
  bool in_shares;
  // busbw is this many times (n-1)/n of algbw. 0: the two are equal.
  double bus_factor;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {"all_reduce", true, false, false, 2},
    {"reduce_scatter", true, false, true, 1},
    {"reduce", true, true, false, 0},
    {"broadcast", false, true, false, 0},
    // It prints "sum" all the same.
    {"sendrecv", true, false, false, 0},
    {"all_gather", false, false, true, 1},
    {"alltoall", false, false, true, 1},
    {"gather", false, true, true, 1},
    {"scatter", false, true, true, 1},
});

bool fits(const Signature& signature, const RawRow& row, size_t ranks) {
  if (signature.reduces != (!row.operation.empty() && row.operation != "none") ||
      signature.rooted != (row.root.value_or(-1) >= 0)) {
    return false;
  }
  const RawResult& result = row.results.front();
  // With two decimals, a small rate gives no ratio.
  if (ranks < 2 || result.algbw_gb_per_s < 1) {
    return row.count == 0 || signature.in_shares ||
           row.count * type_bytes(row.type) == row.size_bytes;
  }
  const auto n = static_cast<double>(ranks);
  const double factor = signature.bus_factor == 0 ? 1 : signature.bus_factor * (n - 1) / n;
  return std::abs((result.busbw_gb_per_s / result.algbw_gb_per_s) - factor) < 0.02;
}

std::string identify_collective(const RawRun& run, const std::string& given) {
  if (std::string named = collective_of_program(run.program); !named.empty()) {
    return named;
  }
  const std::string mentioned = collective_of_program(run.mentioned_program);
  const auto largest = std::ranges::max_element(run.rows, {}, &RawRow::size_bytes);
  if (!given.empty() || largest == run.rows.end() || run.interleaved) {
    return given.empty() ? "unknown" : given;
  }
  std::vector<std::string> candidates;
  for (const Signature& signature : kSignatures) {
    if (fits(signature, *largest, run.ranks.size())) {
      candidates.emplace_back(signature.name);
    }
  }
  if (std::ranges::count(candidates, mentioned) > 0 || candidates.size() == 1) {
    return candidates.size() == 1 ? candidates.front() : mentioned;
  }
  fail(ErrorKind::bad_input,
       "the run at line {} does not name its collective{}; say which with --benchmark", run.line,
       candidates.empty() ? "" : ", and may be " + join(candidates, " or "));
}

void add_points(const RawRow& row, pb::LoggedRun& logged) {
  static const std::map<std::string, std::string> our_types = {
      {"double", "fp64"}, {"float", "fp32"}, {"half", "fp16"}, {"bfloat16", "bf16"}};
  for (const RawResult& result : row.results) {
    pb::Point& point = *logged.add_points();
    point.set_case_index(logged.points_size() - 1);
    Params& params = *point.mutable_params();
    params["size_bytes"] = integer_value(std::min<std::uint64_t>(row.size_bytes, INT64_MAX));
    params["dtype"] = text_value(lookup(our_types, row.type).value_or(row.type));
    params["in_place"] = flag_value(result.in_place);
    if (!row.operation.empty() && row.operation != "none" && row.operation != "sum") {
      params["operation"] = text_value(printable(row.operation));
    }
    if (row.root.value_or(0) > 0) {
      params["root"] = integer_value(*row.root);
    }
    auto& metrics = *point.mutable_metrics();
    metrics["time_us"] = result.time_us;
    metrics["algbw_gb_per_s"] = result.algbw_gb_per_s;
    metrics["busbw_gb_per_s"] = result.busbw_gb_per_s;
    if (result.wrong) {
      point.set_wrong(*result.wrong);
    }
    if (result.error) {
      metrics["max_error"] = *result.error;
    }
  }
}

void set_ending(const RawRun& run, pb::LoggedRun& logged) {
  std::uint64_t wrong = 0;
  for (const pb::Point& point : logged.points()) {
    wrong += point.wrong();
  }
  logged.set_out_of_bounds(run.out_of_bounds.value_or(0));
  logged.set_status(pb::TASK_STATUS_FAILED);
  if (wrong > 0 || logged.out_of_bounds() > 0) {
    logged.set_reason(wrong > 0 ? "it gave " + count_of(wrong, "wrong element")
                                : "its footer reports values out of bounds");
  } else if (!run.failure.empty()) {
    logged.set_reason(run.failure);
    if (run.failure.find("Test timeout") != std::string::npos) {
      logged.set_status(pb::TASK_STATUS_TIMEOUT);
    }
  } else if (!run.complete) {
    logged.set_reason("the log is cut off before the run ends");
  } else if (logged.points().empty()) {
    logged.set_reason("it has a footer, but no row that can be read");
  } else {
    logged.set_status(pb::TASK_STATUS_OK);
  }
}

// Whose row is whose cannot be told, so each host gets a run without results.
void add_interleaved(const RawRun& run, const pb::LoggedRun& common,
                     std::vector<pb::LoggedRun>& runs) {
  std::map<std::string, pb::LoggedRun> by_host;
  for (const pb::LoggedRank& rank :
       run.ranks.empty() ? std::vector<pb::LoggedRank>(1) : run.ranks) {
    *by_host.try_emplace(rank.host(), common).first->second.add_ranks() = rank;
  }
  for (auto& [host, logged] : by_host) {
    logged.set_status(pb::TASK_STATUS_SKIPPED);
    logged.set_reason(
        "the log mixes the lines of separate runs, so each node tested only itself; "
        "build nccl-tests with MPI=1");
    runs.push_back(std::move(logged));
  }
}

}  // namespace

std::string collective_of_program(const std::string& program) {
  const std::string file = to_lower(program.substr(program.rfind('/') + 1));
  const std::string name = file.substr(0, file.find("_perf"));
  return std::ranges::count(logged_collectives(), name) > 0 ? name : "";
}

std::vector<pb::LoggedRun> parse_log(const std::string& file_name, const std::string& bytes,
                                     const std::string& benchmark, const ResultPlace& place) {
  if (bytes.starts_with("\x1f\x8b")) {
    fail(ErrorKind::bad_input, "it is compressed; unpack it first");
  }
  const std::string text = decode_text(bytes);
  const size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string::npos) {
    fail(ErrorKind::bad_input, "it is empty");
  }
  // A training job may start with a collective test, which is read only if it is asked for.
  std::vector<pb::LoggedRun> results = parse_suite_results(file_name, text, place);
  if (!results.empty() && benchmark.empty()) {
    return results;
  }
  std::vector<RawRun> raw_runs = read_text_log(text);
  if (raw_runs.empty() && !results.empty()) {
    return results;
  }
  if (raw_runs.empty() && text[first] == '{') {
    raw_runs = read_json_log(text);
  }
  std::vector<pb::LoggedRun> runs;
  for (RawRun& run : raw_runs) {
    std::erase_if(run.rows, [](const RawRow& row) { return row.results.empty(); });
    pb::LoggedRun logged;
    logged.set_source(fmt::format("{}:{}", printable(file_name), run.line));
    logged.set_benchmark(identify_collective(run, benchmark));
    for (const auto& [name, version] : run.versions) {
      (*logged.mutable_versions())[name] = printable(version);
    }
    if (run.interleaved) {
      add_interleaved(run, logged, runs);
      continue;
    }
    logged.mutable_ranks()->Add(run.ranks.begin(), run.ranks.end());
    for (const RawRow& row : run.rows) {
      add_points(row, logged);
    }
    if (run.average_busbw_gb_per_s) {
      logged.set_average_busbw_gb_per_s(*run.average_busbw_gb_per_s);
    }
    set_ending(run, logged);
    runs.push_back(std::move(logged));
  }
  return runs;
}

}  // namespace fabricbench
