#include "domain/job/job_file.h"

#include "domain/job/param_values.h"
#include "domain/job/request.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

pb::Job job_of(const std::string& yaml, const std::vector<std::string>& overrides = {}) {
  return parse_job("job.yaml", yaml, overrides, built_in_catalog());
}

std::vector<std::string> cases_of(const pb::Job& job, int variant) {
  std::vector<std::string> cases;
  for (const pb::Case& one : expand_cases(job.steps(0).variants(variant))) {
    cases.push_back(format_params(one.params()));
  }
  return cases;
}

TEST(JobFile, SweepsMultiplyAndLaterLayersWin) {
  const std::string yaml =
      "benchmarks: [{name: gemm, params: {shape: 64..256:4, sustain: 1s}, cuda: {dtype: [bf16, "
      "fp8]}}]";
  EXPECT_THAT(cases_of(job_of(yaml), 0), ElementsAre("dtype=fp32 shape=64x64x64 sustain=1s",
                                                     "dtype=fp32 shape=256x256x256 sustain=1s"));
  EXPECT_THAT(cases_of(job_of(yaml, {"shape=1x2x3"}), 1),
              ElementsAre("dtype=bf16 shape=1x2x3 sustain=1s", "dtype=fp8 shape=1x2x3 sustain=1s"));
  EXPECT_EQ(cases_of(job_of("benchmarks: [all_reduce]", {"size=8..1G"}), 0).size(), 28);
}

TEST(JobFile, EverySuiteIsValid) {
  for (const auto& [name, yaml] : built_in_suites()) {
    EXPECT_EQ(job_of(yaml).name(), name);
  }
}

TEST(JobFile, ReadsTheSameHoweverItWasSaved) {
  const std::string clean =
      job_of("nodes: n[1-2]\nbenchmarks:\n- name: reduce\n  params:\n    size: 1G\n").DebugString();
  for (
      const char* saved :
      {"\xef\xbb\xbfnodes: n[1-2]\r\nbenchmarks:\r\n- name: reduce\r\n  params:\r\n    size: 1GiB  "
       "\r\n\r\n",
       "nodes: n[1-2]\rbenchmarks:\r- name: reduce\r  params:\r    size: 1G\r",
       "---\nNodes: [n1, n2]\nBENCHMARKS:\n- Name: Reduce # note\n  params:\n    Size: '1 "
       "gb'\n...\n",
       R"({"nodes": "n1 n2", "benchmarks": [{"name": "reduce", "params": {"size": 1073741824}}]})"}) {
    EXPECT_EQ(job_of(saved).DebugString(), clean) << saved;
  }
}

TEST(JobFile, RefusalsNameFileLineAndTheNearestName) {
  const std::string step = "benchmarks:\n- name: all_reduce\n";
  const std::map<std::string, std::string> cases = {
      {"name: a\nnods: n1\n" + step, "job.yaml:2: unknown key 'nods'; did you mean 'nodes'?"},
      {"benchmarks:\n- gemm\n- gem", "job.yaml:3: unknown benchmark 'gem'; did you mean 'gemm'?"},
      {step + "  params:\n    size: 4Mb/s",
       "job.yaml:4: size: unknown size unit 'Mb/s'; did you mean 'MB'?"},
      {step + "  params: {timeout: 5 mins}",
       "job.yaml:3: timeout: unknown duration unit 'mins'; did you mean 'min'?"},
      {step + "  params: {dtype: fp33}",
       "job.yaml:3: dtype: unknown dtype 'fp33'; did you mean 'fp32'?"},
      {step + "  params: {iterations: 0}", "at least 1"},
      {step + "  params: {iterations: [1, 2]}", "only one value"},
      {step + "  params:\n    size: 1,048,576", "thousands separators"},
      {step + "  params:\n    size:", "job.yaml:4: size: a value is missing"},
      {step + "  params: {size: 1K, size: 2K}", "given twice"},
      {step + "  params: {size: 1G..8}", "not a rising range"},
      {step + "  thresholds: [{metric: busbw, min: 1}]", "did you mean 'busbw_gb_per_s'?"},
      {step + "  thresholds: [{metric: time_us, max: 5us}]", "not a number"},
      {step + "  thresholds: [{metric: time_us}]", "a min or a max"},
      {step + "\tparams: {}", "job.yaml:3: this line is indented with a tab"},
      {step + "---\n" + step, "after the end of the first"},
      {"benchmarks: [{name: all_gather, params: {algorithm: tree}}]", "unknown algorithm 'tree'"},
      {"benchmarks: [{name: gemm, placement: scaling}]", "not a collective"},
      {"benchmarks: [{name: gemm, placement: diagnosis}]", "a diagnosis runs fabric_probe"},
      {"benchmarks: [{name: storage, cuda: {size: 1G}}]", "never runs on that backend"},
      {"benchmarks: [{name: train_step, params: {model: tinny}}]", "did you mean 'tiny'?"},
      {"benchmarks: [{name: gemm, params: {shape: 1..65536, dtype: [fp32, fp16, bf16, fp8],\n"
       "  sustain: [1s, 2s, 3s, 4s, 5s, 6s, 7s, 8s, 9s, 10s, 11s, 12s, 13s, 14s, 15s]}}]",
       "more than 1000 cases"},
      {"benchmarks: [{name: storage, backend: cuda}]", "does not run on cuda"},
      {"benchmarks: []", "1 to 256"},
      {"benchmarks: [gemm", "not valid YAML"},
      {"benchmarks: &a [*a]", "expected 'key: value'"},
      {std::string(5000, '['), "nested 32 deep"},
      {", a", "job.yaml"},
      {"", "empty"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(refusal([&] { job_of(entry.first); }), HasSubstr(entry.second));
  }
}

}  // namespace
}  // namespace fabricbench
