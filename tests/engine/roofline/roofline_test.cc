#include "engine/roofline/roofline.h"

#include "domain/hardware/accelerators.h"
#include "engine/analysis/analysis.h"
#include "tests/support/measured_runs.h"
#include "tools/sizing/matrix.h"

namespace fabricbench::sizing {
namespace {

// gpu2 is faulty, and the small array sits in a cache.
pb::Run three_gpu_run() {
  pb::Run run = measured_run(1, 3);
  for (const auto& [gpu, share] : {std::pair("gpu0", 1.0), {"gpu1", 1.0}, {"gpu2", 0.5}}) {
    add_measured_gemm(run, gpu, "bf16", "8192x8192x8192",
                      {{"tflops", 800 * share},
                       {"sustained_tflops", 690 * share},
                       {"sustained_tflops_per_w", share}});
    add_measured_gemm(run, gpu, "bf16", "16x8192x8192", {{"tflops", 50 * share}});
    add_measured_memory(run, gpu, 1ULL << 32, 4000 * share);
    add_measured_memory(run, gpu, 1 << 20, 9000);
  }
  return run;
}

TEST(Roofline, CeilingsAreTheHealthyDevicesAndGemmsAreBoundByTheNearerRoof) {
  const pb::Roofline roofline = roofline_of(three_gpu_run()).value();
  const auto bf16 = std::ranges::find(roofline.ceilings(), "bf16", &pb::ComputeCeiling::dtype);
  EXPECT_EQ(bf16->measured_tflops(), 800);
  EXPECT_EQ(bf16->datasheet_tflops(), 989);
  EXPECT_EQ(bf16->ridge_flop_per_byte(), 200);
  EXPECT_EQ(roofline.ceilings(0).provenance(), pb::PROVENANCE_DATASHEET);
  ASSERT_EQ(roofline.points_size(), 2);
  EXPECT_EQ(roofline.points(0).bound(), "memory");
  EXPECT_NEAR(roofline.points(0).attainable_tflops(), 4 * 15.94, 0.02);
  EXPECT_EQ(roofline.points(1).bound(), "compute");
  EXPECT_DOUBLE_EQ(roofline.points(1).intensity_flop_per_byte(), 8192.0 / 3);
}

TEST(Roofline, ACpuNeedsBothMeasurementsAndNoDatasheet) {
  pb::Run run = measured_run(1, 0);
  EXPECT_FALSE(roofline_of(run));
  add_measured_gemm(run, "numa0", "fp32", "2048x2048x2048", {{"tflops", 0.4}});
  EXPECT_FALSE(roofline_of(run));
  add_measured_memory(run, "numa0", 1 << 28, 20);
  const pb::Roofline roofline = roofline_of(run).value();
  ASSERT_EQ(roofline.ceilings_size(), 1);
  EXPECT_DOUBLE_EQ(roofline.ceilings(0).ridge_flop_per_byte(), 20);
  EXPECT_FALSE(roofline.ceilings(0).has_datasheet_tflops());
  EXPECT_THAT(roofline.notes(), ElementsAre(HasSubstr("caches")));
}

TEST(Roofline, ABenchmarkSetsACeilingByItsDeclarationAndNotByItsName) {
  pb::Run run = three_gpu_run();
  *run.mutable_manifest()->mutable_catalog()->add_benchmarks() =
      declare({.name = "dma",
               .metrics = {{.name = "dma_gb_per_s",
                            .measures = pb::CEILING_HOST_BANDWIDTH,
                            .measures_only_at = {{"lanes", {"one"}}}}}});
  pb::Task& task = add_measured_task(run, "dma", 1);
  add_measured_point(task, {{"lanes", text_value("one")}}, {{"dma_gb_per_s", 50}}, "gpu0");
  add_measured_point(task, {{"lanes", text_value("two")}}, {{"dma_gb_per_s", 90}}, "gpu0");
  const pb::Roofline roofline = roofline_of(run).value();
  const auto host =
      std::ranges::find(roofline.bandwidths(), kHostLinkResource, &pb::BandwidthCeiling::resource);
  ASSERT_NE(host, roofline.bandwidths().end());
  EXPECT_EQ(host->measured_gb_per_s(), 50);
}

TEST(Roofline, WrongResultsAndSharedGpusSetNoCeiling) {
  pb::Run run = measured_run(1, 1);
  add_measured_gemm(run, "gpu0", "bf16", "8192x8192x8192", {{"tflops", 800}});
  add_measured_gemm(run, "gpu0", "bf16", "8192x8192x8192", {{"tflops", 800}});
  run.mutable_tasks(0)->mutable_points(0)->set_wrong(1);
  EXPECT_TRUE(roofline_of(run));
  run.mutable_tasks(1)->set_shared_device(true);
  EXPECT_FALSE(roofline_of(run));
}

TEST(Roofline, AnOperationIsBoundByItsSlowestResource) {
  pb::Run run = three_gpu_run();
  const auto placed = [&](const std::string& text) {
    pb::Roofline roofline = roofline_of(run).value();
    place_operation(parse_operation(text), roofline);
    return *roofline.points().rbegin();
  };
  EXPECT_EQ(placed("flops=1e12,memory=1G,host=1G").bound(), "host_transfer");
  EXPECT_DOUBLE_EQ(placed("flops=8e11,memory=1G,time=4ms").share_of_attainable(), 0.25);
  EXPECT_THAT(refusal([&] { placed("flops=1e12,memory=1G,network=1G"); }),
              HasSubstr("no network ceiling"));
  *run.mutable_manifest()->add_nodes() = test_node("n2", 3);
  add_measured_point(add_measured_task(run, "all_reduce", 2), {}, {{"busbw_gb_per_s", 150}});
  const pb::RooflinePoint point = placed("flops=1e12,memory=1G,network=1G");
  EXPECT_EQ(point.bound(), "network");
  EXPECT_DOUBLE_EQ(point.least_time_us(), (1 << 30) / 50e3);
  EXPECT_THAT(refusal([&] { placed("flop=1"); }), HasSubstr("did you mean 'flops'"));
  EXPECT_THAT(refusal([&] { placed("flops=1e12"); }), HasSubstr("flops and memory"));
}

TEST(Catalogue, NamesAreMatchedWholeAsPeopleTypeThem) {
  EXPECT_EQ(accelerator_called("gaudi2").name, "Intel Gaudi 2");
  EXPECT_EQ(accelerator_called("AMD MI300X").name, "AMD Instinct MI300X");
  EXPECT_EQ(accelerator_called("h100").name, "NVIDIA H100 80GB HBM3");
  EXPECT_EQ(accelerator_called("l4").name, "NVIDIA L4");
  EXPECT_EQ(accelerator_called("GH200").name, "NVIDIA GH200 480GB");
  EXPECT_THAT(refusal([] { accelerator_called("L40"); }), HasSubstr("unknown accelerator"));
  EXPECT_THAT(refusal([] { parse_accelerators("a.yaml", "- {name: X, peaks: {bf16: 1}}"); }),
              HasSubstr("a.yaml:1: an accelerator needs 'source'"));
}

TEST(Catalogue, AnAddedModelIsJudgedByItsPeak) {
  const auto verdict = [] {
    pb::Run run = test_run("benchmarks: [gemm]", 1, 1, "Acme X9");
    add_measured_gemm(run, "gpu0", "bf16", "8192x8192x8192", {{"tflops", 100}});
    run.mutable_tasks(0)->set_step(1);
    (*run.mutable_tasks(0)->mutable_points(0)->mutable_bounded_by())["tflops"] = "bf16";
    analyze(run);
    return run.verdict();
  };
  EXPECT_EQ(verdict(), pb::VERDICT_PASS);
  add_accelerators(parse_accelerators("a", "- {name: Acme X9, source: a, peaks: {bf16: 500}}"));
  EXPECT_EQ(verdict(), pb::VERDICT_DEGRADED);
}

TEST(Catalogue, MeasurementsStandBesideTheDatasheetAndTheFirstRunIsKept) {
  pb::AcceleratorMatrix matrix = accelerator_matrix({"H200", "TPU v5p"});
  add_measurements(three_gpu_run(), matrix);
  pb::Run older = measured_run(1, 1);
  add_measured_gemm(older, "gpu0", "bf16", "8192x8192x8192", {{"tflops", 1}});
  add_measurements(older, matrix);
  const pb::AcceleratorEntry& h200 = matrix.accelerators(0);
  EXPECT_EQ(h200.measured_tflops().at("bf16"), 800);
  EXPECT_EQ(h200.measured_tflops_per_w().at("bf16"), 1);
  EXPECT_EQ(h200.measured_memory_gb_per_s(), 4000);
  EXPECT_THAT(h200.measured_in_runs(), ElementsAre("7"));
  EXPECT_THAT(matrix.accelerators(1).measured_tflops(), IsEmpty());
  EXPECT_THAT(matrix.accelerators(1).peak_tflops_per_w(), IsEmpty());
}

}  // namespace
}  // namespace fabricbench::sizing
