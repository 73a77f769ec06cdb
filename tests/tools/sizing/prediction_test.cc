#include <numeric>

#include "tests/support/measured_runs.h"
#include "tools/sizing/prediction.h"

namespace fabricbench::sizing {
namespace {

constexpr const char* kMixture =
    "{name: llama3-8b, sequence: 4096, experts: 8, experts_per_token: 2}";

pb::Prediction predicted(const std::string& model, const std::string& work,
                         const std::string& hardware = "accelerator: H200",
                         const pb::Run* run = nullptr, size_t strategies = 1) {
  return predict(parse_deployment("plan.yaml", fmt::format("model: {}\nhardware: {{{}}}\n{}", model,
                                                           hardware, work)),
                 run, strategies);
}

pb::Prediction trained(const std::string& keys, const std::string& model = "llama3-8b",
                       const pb::Run* run = nullptr) {
  return predicted(model, "training: {" + keys + "}", "accelerator: H200", run);
}

pb::Prediction served(const std::string& keys, const std::string& model = "llama3-70b") {
  return predicted(model, "inference: {prompt_tokens: 1024, output_tokens: 256, " + keys + "}");
}

pb::Provenance provenance_of(const pb::Prediction& prediction, const std::string& name) {
  const auto input = std::ranges::find(prediction.inputs(), name, &pb::ModelInput::name);
  return input == prediction.inputs().end() ? pb::PROVENANCE_UNSPECIFIED : input->provenance();
}

// A row of table 5 of Korthikanti et al. 2022.
struct PublishedRun {
  int layers, hidden, heads, gpus, pipeline, interleave, batch, micro_batch;
  double full_s, selective_s;
};

double mean_error_of(const std::vector<PublishedRun>& rows) {
  std::vector<double> errors;
  for (const PublishedRun& row : rows) {
    for (const auto& [saving, published_s] :
         {std::pair("full", row.full_s), {"selective, sequence_parallel: true", row.selective_s}}) {
      const pb::Prediction prediction = predicted(
          fmt::format(
              "{{layers: {}, hidden: {}, heads: {}, ffn: {}, sequence: 2048, vocabulary: 51200}}",
              row.layers, row.hidden, row.heads, 4 * row.hidden),
          fmt::format(
              "training: {{gpus: {}, tensor_parallel: 8, pipeline_parallel: {}, interleave: "
              "{}, batch: {}, micro_batch: {}, dtype: fp16, attention: standard, "
              "recompute: {}}}",
              row.gpus, row.pipeline, row.interleave, row.batch, row.micro_batch, saving),
          "accelerator: A100-SXM4-80GB, gpus_per_node: 8, nics_per_node: 8, nic_gbit_per_s: 200");
      errors.push_back(std::abs((prediction.step_time_s() / published_s) - 1));
    }
  }
  return std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
}

TEST(Predict, MatchesThePublishedStepsThatItWasFittedTo) {
  EXPECT_LT(mean_error_of({{48, 6144, 64, 8, 1, 1, 4, 4, 1.42, 1.10},
                           {105, 20480, 128, 280, 35, 3, 280, 1, 49.05, 37.83}}),
            0.035);
}

TEST(Predict, MatchesThePublishedStepsThatWereHeldOut) {
  EXPECT_LT(mean_error_of({{96, 12288, 96, 64, 8, 3, 64, 1, 18.13, 13.75},
                           {128, 25600, 160, 512, 64, 1, 512, 1, 94.42, 71.49}}),
            0.035);
}

TEST(Predict, CountsParametersAndActivationsAsPublished) {
  EXPECT_NEAR(served("batch: 1").parameters(), 70.55e9, 0.01e9);
  // Mixtral 8x7B.
  const auto mixture = served("batch: 1",
                              "{name: llama3-8b, vocabulary: 32000, experts: 8, "
                              "experts_per_token: 2}");
  EXPECT_NEAR(mixture.parameters(), 46.7e9, 0.05e9);
  EXPECT_NEAR(mixture.active_parameters(), 12.9e9, 0.05e9);
  // Figure 1 of Korthikanti et al. has 66.84 GiB.
  const auto gpt = trained(
      "gpus: 64, batch: 64, tensor_parallel: 8, pipeline_parallel: 8, interleave: 3, "
      "attention: standard",
      "gpt3-175b");
  EXPECT_NEAR(gpt.memory().activations_gb() * 1e9 / (1 << 30), 66.84, 0.01);
}

TEST(Predict, TheBreakdownAddsUpAndInterleavingShrinksTheBubble) {
  const std::string strategy =
      "gpus: 64, batch: 64, tensor_parallel: 2, pipeline_parallel: 4, expert_parallel: 4, "
      "recompute: full, interleave: ";
  const auto plain = trained(strategy + "1", kMixture);
  double sum_s = 0;
  for (int i = 0; i < pb::StepBreakdown::descriptor()->field_count(); ++i) {
    const double part_s = pb::StepBreakdown::GetReflection()->GetDouble(
        plain.breakdown(), pb::StepBreakdown::descriptor()->field(i));
    EXPECT_GT(part_s, 0) << i;
    sum_s += part_s;
  }
  EXPECT_NEAR(sum_s, plain.step_time_s(), 1e-9);
  EXPECT_DOUBLE_EQ(plain.tokens_per_s(), 64 * 4096 / plain.step_time_s());
  const auto interleaved = trained(strategy + "4", kMixture);
  EXPECT_LT(interleaved.breakdown().pipeline_bubble_s(),
            0.6 * plain.breakdown().pipeline_bubble_s());
  EXPECT_GT(interleaved.breakdown().pipeline_transfer_s(), plain.breakdown().pipeline_transfer_s());
}

TEST(Predict, ShardingDividesMemoryAndWithoutOverlapItsTrafficShows) {
  const std::string strategy = "gpus: 64, batch: 64, overlap: false, sharding: ";
  const auto optimizer = trained(strategy + "optimizer");
  const auto full = trained(strategy + "full");
  EXPECT_DOUBLE_EQ(optimizer.memory().optimizer_gb(), 12 * full.parameters() / 64 / 1e9);
  EXPECT_DOUBLE_EQ(optimizer.memory().weights_gb(), 2 * full.parameters() / 1e9);
  EXPECT_LT(full.memory().weights_gb(), optimizer.memory().weights_gb() / 10);
  // Weights twice and gradients once, at the NVLinks' 360 GB/s, and some latency.
  const double traffic_s = 8 * full.parameters() * 63 / 64 / 360e9;
  EXPECT_NEAR(full.breakdown().data_parallel_s(), 1.05 * traffic_s, 0.05 * traffic_s);
  EXPECT_LT(trained("gpus: 64, batch: 64, sharding: full").breakdown().data_parallel_s(),
            traffic_s / 10);
}

TEST(Predict, TheSearchRanksLayoutsThatFitAndEachCanBeAskedForAgain) {
  const auto search =
      predicted("llama3-70b", "training: {gpus: 64, batch: 128}", "accelerator: H200", nullptr, 20);
  ASSERT_EQ(search.layouts_size(), 20);
  EXPECT_TRUE(std::ranges::is_sorted(search.layouts(), {}, &pb::ParallelLayout::step_time_s));
  EXPECT_LT(search.layouts_that_fit(), search.layouts_tried());
  for (const pb::ParallelLayout& strategy : search.layouts()) {
    EXPECT_LE(strategy.memory_gb(), search.memory().usable_gb());
    const auto again = trained(
        fmt::format("gpus: 64, batch: 128, tensor_parallel: {}, pipeline_parallel: {}, interleave: "
                    "{}, micro_batch: {}, recompute: {}, sharding: {}, sequence_parallel: {}",
                    strategy.tensor_parallel(), strategy.pipeline_parallel(), strategy.interleave(),
                    strategy.micro_batch(), strategy.recompute(), strategy.sharding(),
                    strategy.sequence_parallel()),
        "llama3-70b");
    EXPECT_EQ(again.layouts_tried(), 1);
    EXPECT_EQ(again.step_time_s(), strategy.step_time_s());
  }
}

TEST(Predict, APlanThatCannotDivideOrFitIsRefusedWithTheReason) {
  for (const auto& [keys, reason] : std::map<std::string, std::string>{
           {"gpus: 12, batch: 12, tensor_parallel: 8", "does not divide the 12 GPUs"},
           {"gpus: 3, batch: 3, tensor_parallel: 3", "the 32 heads"},
           {"gpus: 5, batch: 5, pipeline_parallel: 5", "the 32 layers"},
           {"gpus: 8, batch: 12, sharding: full", "the batch of 12"},
           {"gpus: 8, batch: 8, expert_parallel: 2", "the 1 experts"},
           {"gpus: 8, batch: 8, tensor_parallel: 8, interleave: 2", "needs several stages"},
           {"gpus: 14, batch: 8", "in any layout"},
           {"gpus: 1, batch: 1, tensor_parallel: 1", "GB of memory on each GPU (weights 16.1"},
           {"gpus: 0, batch: 1", "plan.yaml:3: gpus"},
           {"gpus: 8", "'batch' must be given"},
           {"gpus: 8, batch: 8, recompute: ful", "did you mean 'full'"}}) {
    EXPECT_THAT(refusal([given = keys] { trained(given); }), HasSubstr(reason));
  }
  EXPECT_THAT(refusal([] {
                predicted("tiny", "training: {gpus: 1, batch: 1, dtype: fp8}", "accelerator: A100");
              }),
              HasSubstr("has no fp8_peak_tflops"));
  EXPECT_THAT(refusal([] { served("max_time_per_output_token: 1ms"); }), HasSubstr("objective"));
  EXPECT_THAT(refusal([] { served("max_time_per_output_token: 50"); }),
              HasSubstr("give it a unit"));
  EXPECT_THAT(refusal([] { served("tensor_parallel: 1, pipeline_parallel: 1"); }),
              HasSubstr("does not fit"));
}

TEST(Predict, DecodingOneRequestTakesAsLongAsReadingTheActiveWeights) {
  for (const char* model : {"llama3-8b", kMixture}) {
    const auto one = served("tensor_parallel: 1, pipeline_parallel: 1, batch: 1", model);
    const double reading_s = 2 * one.active_parameters() / (0.85 * 4800e9);
    EXPECT_NEAR(one.time_per_output_token_s(), 1.2 * reading_s, 0.2 * reading_s) << model;
  }
}

TEST(Predict, ServingTakesTheLargestBatchWithinTheObjectiveAndEnoughReplicas) {
  const std::string objective = "requests_per_s: 100, max_time_per_output_token: 30ms";
  const auto prediction = served(objective);
  const pb::ParallelLayout& best = prediction.layouts(0);
  EXPECT_LE(prediction.time_per_output_token_s(), 0.03);
  EXPECT_GE(prediction.tokens_per_s(), 100 * 256);
  EXPECT_LT(prediction.tokens_per_s() * (best.data_parallel() - 1) / best.data_parallel(),
            100 * 256);
  EXPECT_GT(served(fmt::format("tensor_parallel: {}, pipeline_parallel: {}, batch: {}",
                               best.tensor_parallel(), best.pipeline_parallel(), best.batch() + 1))
                .time_per_output_token_s(),
            0.03);
  EXPECT_GT(served("requests_per_s: 100, max_time_per_output_token: 15ms").gpus_needed(),
            prediction.gpus_needed());
}

TEST(Predict, ARunGivesTheCeilingsAndEachInputSaysWhereItCameFrom) {
  pb::Run run = measured_run(2, 8);
  add_measured_gemm(run, "gpu0", "bf16", "8192x8192x8192", {{"sustained_tflops", 400}});
  add_measured_sweep(run, "all_reduce", 2, [](double b) { return 20 + (b * 15 / 8 / 100e3); });
  const std::string strategy = "gpus: 16, batch: 16, sharding: full";
  const auto measured = trained(strategy, "llama3-8b", &run);
  EXPECT_NEAR(measured.step_time_s(),
              predicted("llama3-8b", "training: {" + strategy + "}",
                        "accelerator: H200, gemm_tflops: 400, network_latency_us: 10, "
                        "nic_gbit_per_s: 108.7")
                  .step_time_s(),
              0.005);
  EXPECT_GT(measured.step_time_s(), 1.4 * trained(strategy).step_time_s());
  EXPECT_EQ(provenance_of(measured, "bf16_sustained_tflops"), pb::PROVENANCE_MEASURED);
  EXPECT_EQ(provenance_of(measured, "node_network_gb_per_s"), pb::PROVENANCE_MEASURED);
  EXPECT_EQ(provenance_of(measured, "memory_peak_gb_per_s"), pb::PROVENANCE_DATASHEET);
  EXPECT_EQ(provenance_of(measured, "memory_share"), pb::PROVENANCE_ASSUMED);
  EXPECT_EQ(provenance_of(measured, "gemm_share"), pb::PROVENANCE_UNSPECIFIED);
}

TEST(Predict, AFindingCostsWhatThatPartsSpeedWouldCostEverywhere) {
  pb::Run run = measured_run(2, 8);
  add_measured_gemm(run, "gpu3", "fp64", "64x64x64", {});
  pb::Judgement& judgement = *run.mutable_tasks(0)->mutable_points(0)->add_judgements();
  judgement.set_reference(pb::REFERENCE_PEERS);
  judgement.set_measured(600);
  judgement.set_expected(800);
  for (const auto& [kind, part] : {std::pair(pb::FINDING_KIND_NIC, "n2/eth0"),
                                   {pb::FINDING_KIND_GPU, "n1/gpu3"},
                                   {pb::FINDING_KIND_GPU, "n1/gpu4"}}) {
    pb::Finding& finding = *run.add_findings();
    finding.set_kind(kind);
    finding.set_part(part);
    finding.set_severity(pb::SEVERITY_DEGRADED);
    finding.add_evidence()->set_task(1);
  }
  run.mutable_findings(0)->set_measured_gb_per_s(4.6);
  run.mutable_findings(0)->set_expected_gb_per_s(46);
  const std::string work = "training: {gpus: 16, batch: 16, sharding: full}";
  const auto priced = predicted("llama3-8b", work, "accelerator: H200", &run);
  const auto slow = predicted("llama3-8b", work, "accelerator: H200, nic_gbit_per_s: 40");
  ASSERT_EQ(priced.faults_size(), 2);
  EXPECT_GT(priced.faults(0).loss_percent(), 20);
  EXPECT_NEAR(priced.faults(0).loss_percent(),
              100 * (1 - (slow.tokens_per_s() / priced.tokens_per_s())), 1e-6);
  EXPECT_EQ(priced.faults(1).remaining_share(), 0.75);
  EXPECT_THAT(priced.notes(), testing::Contains(HasSubstr("n1/gpu4 has no price")));
  EXPECT_EQ(
      trained("gpus: 8, batch: 8, sharding: full", "llama3-8b", &run).faults(0).loss_percent(), 0);
}

TEST(UnevenStages, TheLongestSetsThePace) {
  const std::string keys = "gpus: 8, batch: 16, pipeline_parallel: 4";
  EXPECT_THROW(trained(keys, "{name: llama3-8b, layers: 30, sequence: 1024}"), Error);
  EXPECT_DOUBLE_EQ(
      trained(keys + ", uneven_stages: true", "{name: llama3-8b, layers: 30, sequence: 1024}")
          .step_time_s(),
      trained(keys, "{name: llama3-8b, layers: 32, sequence: 1024}").step_time_s());
}

TEST(ShortOutputs, QueueForTheirFirstToken) {
  const auto strategy =
      predicted(
          "llama3-70b",
          "inference: {prompt_tokens: 1024, output_tokens: 1, max_time_to_first_token: 300ms}")
          .layouts(0);
  EXPECT_LT(strategy.batch(), 16);
}

}  // namespace
}  // namespace fabricbench::sizing
