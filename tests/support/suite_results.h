// Made-up results in the formats of MLPerf and SPEC CPU.
#pragma once

#include <fmt/format.h>

#include <string>

namespace fabricbench {

inline std::string inference_summary(const std::string& scenario, const std::string& score,
                                     bool valid = true) {
  return fmt::format(R"(========
MLPerf Results Summary
========
SUT name : test rig
Scenario : {}
Mode     : PerformanceOnly
{}
Result is : {}
  Min duration satisfied : {}
  Min queries satisfied : Yes
 * Early stopping 90.0th percentile estimate: 2100000
 * Early stopping 99.0th percentile estimate: 3100000

========
Additional Stats
========
Scheduled samples per second : 51.5
90.00 percentile latency (ns)   : 2000000
99.00 percentile latency (ns)   : 3000000
)",
                     scenario, score, valid ? "VALID" : "INVALID", valid ? "Yes" : "NO");
}

inline std::string training_event(const std::string& key, const std::string& value, int time_ms,
                                  const std::string& status = "") {
  return fmt::format(R"( 0: :::MLLOG {{"time_ms": {}, "key": "{}", "value": "{}", "metadata": {{)"
                     R"("status": "{}"}}}})"
                     "\n",
                     time_ms, key, value, status);
}

// It trains for 90 s. With no status, it never stops.
inline std::string training_log(const std::string& status, int from_ms = 0) {
  return training_event("init_start", "", from_ms) + "loading the data\n" +
         training_event("submission_benchmark", "bert", from_ms) +
         training_event("submission_division", "closed", from_ms) +
         training_event("submission_platform", "2x Box", from_ms) +
         training_event("run_start", "", from_ms + 5000) +
         (status.empty() ? "" : training_event("run_stop", "", from_ms + 95000, status));
}

inline std::string spec_report(bool valid, const std::string& second_status = "S") {
  const std::string heading = fmt::format(
      R"(Benchmark,"Base # Copies","{0}Base Run Time","{0}Base Rate","Base Selected",)"
      R"("Base Status","Peak # Copies","{0}Peak Run Time","{0}Peak Rate","Peak Selected",)"
      R"("Peak Status",Description)",
      valid ? "" : "Est. ");
  return fmt::format(R"csv(valid,{0}

"Full Results Table"

{1}
500.perlbench_r,8,999.5,11.5,0,S,,,,,NR,"iteration #1"

"Selected Results Table"

{1}
500.perlbench_r,8,400.5,32.5,1,S,8,380.5,34.5,1,S,"SelectedIteration (base #2)"
502.gcc_r,8,300.5,50.5,1,{2},,,,,NR,"SelectedIteration (base #1)"

SPECrate2017_int_base,40.5,,40.5
SPECrate2017_int_peak,"Not Run",,,,,,,"Not Run"

"Hardware Model:","Box (2 sockets)"
)csv",
                     valid ? 1 : 0, heading, second_status);
}

}  // namespace fabricbench
