#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fabricbench {

struct ProgramRun {
  std::vector<std::string> command;
  // In addition to this process's own.
  std::map<std::string, std::string> variables;
  double time_limit_s = 0;
  // Gets its standard output, which also goes to ours, as its standard error does. It may throw.
  std::function<void(std::string_view)> on_output;
};

// Returns its exit status. Throws failed if it cannot start, is killed, outlasts its limit or
// floods its output. Nothing that it has started outlives the call, or this process.
int run_program(const ProgramRun& run);

}  // namespace fabricbench
