// The table of an nccl-tests run, in any of the formats that it has had.
#pragma once

#include <span>

#include "tools/import/log_line.h"
#include "tools/import/raw_run.h"

namespace fabricbench {

struct TableFormat {
  // Unknown in an excerpt that has lost its heading.
  std::optional<bool> has_root;
  std::optional<bool> counts_wrong;
  bool starts_in_place = false;
  // Of one half. Its first four are time, algbw, busbw and the check.
  size_t columns = 4;
  size_t halves = 2;
  double time_unit_us = 1;
};

// Takes the words of a comment, and says whether they were a line of the heading.
bool read_heading(std::span<const std::string> words, TableFormat& format);

// Where "size count type" starts among the tokens.
std::optional<size_t> find_row(const Tokens& tokens);

// Could be the rest of a row that a message broke in two.
bool is_row_remainder(std::span<const std::string> tokens);

// Has the halves that are whole, which may be none.
RawRow read_row(std::span<const std::string> tokens, const TableFormat& format);

}  // namespace fabricbench
