// Logs in the layout of nccl-tests, with made-up figures.
#pragma once

#include <fmt/format.h>

#include <string>

namespace fabricbench {

inline std::string log_heading(const std::string& first, const std::string& second) {
  return fmt::format(
      "# Collective test starting: sendrecv_perf\n"
      "# nThread 1 nGpus 1 minBytes 1073741824 maxBytes 1073741824 validation: 1\n"
      "#  Rank  0 Group  0 Pid 11 on {} device  0 [0000:1b:00] NVIDIA H100\n"
      "#  Rank  1 Group  0 Pid 12 on {} device  0 [0000:1b:00] NVIDIA H100\n"
      "#        out-of-place        in-place\n"
      "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n",
      first, second);
}

inline std::string pair_log(const std::string& first, const std::string& second, double gb_per_s,
                            int wrong = 0) {
  return log_heading(first, second) +
         fmt::format(
             "1073741824 268435456 float sum -1 {0:.1f} {1:.2f} {1:.2f} {2} {0:.1f} {1:.2f} "
             "{1:.2f} N/A\n"
             "# Out of bounds values : {2} OK\n# Avg bus bandwidth    : {1:.2f}\n",
             1073741.824 / gb_per_s, gb_per_s, wrong);
}

}  // namespace fabricbench
