// One run of nccl-tests or rccl-tests as a log gives it, in either format.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/names.h"
#include "proto/client_api.pb.h"

namespace fabricbench {

// Half of a row: the out-of-place or the in-place call.
struct RawResult {
  bool in_place = false;
  double time_us = 0;
  double algbw_gb_per_s = 0;
  double busbw_gb_per_s = 0;
  std::optional<std::uint64_t> wrong;
  // Old versions print a floating-point deviation instead, which is no count and no failure.
  std::optional<double> error;
};

struct RawRow {
  std::uint64_t size_bytes = 0;
  std::uint64_t count = 0;
  std::string type;
  // Empty where the format has none, or it was lost.
  std::string operation;
  std::optional<std::int64_t> root;
  std::vector<RawResult> results;
};

struct RawRun {
  int line = 1;
  // As the program's name: "all_reduce_perf".
  std::string program;
  // The last such name that came before the run, as in an echoed command.
  std::string mentioned_program;
  std::map<std::string, std::string> versions;
  std::vector<pb::LoggedRank> ranks;
  std::vector<RawRow> rows;
  std::optional<std::uint64_t> out_of_bounds;
  std::optional<double> average_busbw_gb_per_s;
  // It printed its last line.
  bool complete = false;
  // The first that it reported.
  std::string failure;
  // The lines of several separate runs are mixed in it.
  bool interleaved = false;
};

// Each gives nothing for text that is not such a log. Reading JSON throws bad_input.
std::vector<RawRun> read_text_log(const std::string& text);
std::vector<RawRun> read_json_log(const std::string& text);

// "all_reduce" from "/opt/bin/all_reduce_perf_mpi". Empty unless it is such a name.
std::string collective_of_program(const std::string& program);

}  // namespace fabricbench
