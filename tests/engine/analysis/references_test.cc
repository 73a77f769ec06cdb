// What each kind of result is held against, and what a run says when there is nothing.
#include "common/units.h"
#include "controller/history/finding_demands.h"
#include "domain/hardware/accelerators.h"
#include "engine/analysis/gpu_pairs.h"
#include "report/text/run_report.h"
#include "tests/support/played_runs.h"

namespace fabricbench {
namespace {

constexpr const char* kH100 = "NVIDIA H100 80GB HBM3";

// Each GPU is behind NVSwitch, and has an InfiniBand rail of its own.
pb::Run cluster_with_rails(const std::string& yaml, int nodes, int gpus, const std::string& model) {
  pb::Run run = test_run(yaml, nodes, gpus, model);
  for (int node = 0; node < nodes; ++node) {
    pb::Inventory& inventory = inventory_at(run, node);
    for (pb::Gpu& gpu : *inventory.mutable_gpus()) {
      gpu.set_behind_nvswitch(true);
      pb::Nic& nic = *inventory.add_nics();
      nic.set_name(fmt::format("mlx5_{}:1", gpu.index()));
      nic.set_kind("infiniband");
      nic.set_up(true);
      nic.set_speed_gbit_per_s(400);
      pb::Rail& rail = *inventory.add_rails();
      rail.set_interface(nic.name());
      rail.set_gpu(gpu.index());
      rail.set_speed_gbit_per_s(400);
    }
  }
  return run;
}

void join_by_nvlink(pb::Run& run, const std::function<int(int)>& domain_of_node) {
  for (int node = 0; node < run.manifest().nodes_size(); ++node) {
    for (pb::Gpu& gpu : *inventory_at(run, node).mutable_gpus()) {
      gpu.mutable_fabric()->set_state("completed");
      gpu.mutable_fabric()->set_domain(std::to_string(domain_of_node(node)));
    }
  }
}

void set_all_reduce(const pb::Task& task, double bytes, double busbw_gb_per_s, pb::Point& point) {
  const double algbw = busbw_gb_per_s * task.ranks() / (2.0 * (task.ranks() - 1));
  auto& metrics = *point.mutable_metrics();
  metrics["busbw_gb_per_s"] = busbw_gb_per_s;
  metrics["algbw_gb_per_s"] = algbw;
  metrics["time_us"] = bytes / algbw / 1e3;
  (*point.mutable_bounded_by())["busbw_gb_per_s"] = "links";
}

pb::Run all_reduce_at(pb::Run run, const std::function<double(const pb::Task&)>& busbw_gb_per_s) {
  return played(std::move(run), [&](pb::Task& task, pb::Point& point) {
    set_all_reduce(task, static_cast<double>(point.params().at("size_bytes").integer()),
                   busbw_gb_per_s(task), point);
  });
}

pb::Verdict verdict_at(const pb::Run& run, double busbw_gb_per_s) {
  return all_reduce_at(run, [=](const pb::Task&) { return busbw_gb_per_s; }).verdict();
}

constexpr const char* kStrictAllReduce =
    "strict: true\nbenchmarks: [{name: all_reduce, cuda: {size: 1G}, cpu: {size: 4M}}]";

TEST(References, ALoneNodesAllReduceIsHeldToNvlink) {
  const pb::Run run = cluster_with_rails(kStrictAllReduce, 1, 8, kH100);
  EXPECT_EQ(verdict_at(run, 481), pb::VERDICT_PASS);
  EXPECT_EQ(verdict_at(run, 348), pb::VERDICT_PASS);
  EXPECT_THAT(faults_of(all_reduce_at(run, [](const pb::Task&) { return 20; })),
              ElementsAre("node n1"));
  EXPECT_EQ(verdict_at(run, 4000), pb::VERDICT_INCONCLUSIVE);
}

TEST(References, GpusWithoutNvlinkGetNoInventedFloor) {
  EXPECT_EQ(verdict_at(test_run(kStrictAllReduce, 1, 8, "NVIDIA L40S"), 9),
            pb::VERDICT_INCONCLUSIVE);
  const pb::Run declared = all_reduce_at(
      test_run(
          "strict: true\nbenchmarks: [{name: all_reduce, informational: true, params: {size: 1G}}]",
          1, 8, "NVIDIA L40S"),
      [](const pb::Task&) { return 9; });
  EXPECT_EQ(declared.verdict(), pb::VERDICT_PASS);
  EXPECT_TRUE(declared.tasks(0).points(0).informational());
  EXPECT_THAT(render_run(declared, false),
              AllOf(HasSubstr("no speed was judged"), HasSubstr("informational")));
}

TEST(References, AnAllReduceBetweenNodesIsHeldToTheRails) {
  const pb::Run run = cluster_with_rails(kStrictAllReduce, 10, 8, kH100);
  EXPECT_EQ(verdict_at(run, 321), pb::VERDICT_PASS);
  EXPECT_THAT(faults_of(all_reduce_at(run, [](const pb::Task&) { return 85; })),
              ElementsAre("config n[1-10]"));
}

TEST(References, PcieNodesAreHeldToALowFloorBetweenNodes) {
  const pb::Run run = cluster_with_rails(kStrictAllReduce, 2, 8, "NVIDIA L40S");
  EXPECT_EQ(verdict_at(run, 9), pb::VERDICT_PASS);
  EXPECT_EQ(verdict_at(run, 0.5), pb::VERDICT_DEGRADED);
}

TEST(References, ASizeGrowsWithTheRanksAsFarAsMemoryAllows) {
  const auto size_on = [](int nodes) {
    pb::Run run =
        test_run("benchmarks: [{name: all_reduce, params: {size: 2G, size_ranks: 64}}]", nodes, 8);
    for (int node = 0; node < nodes; ++node) {
      for (pb::Gpu& gpu : *inventory_at(run, node).mutable_gpus()) {
        gpu.set_memory_bytes(80 * kGiB);
      }
    }
    return task_spec(run.manifest(), next_round(run).at(0))
        .cases(0)
        .params()
        .at("size_bytes")
        .integer();
  };
  EXPECT_EQ(size_on(2), 2 * kGiB);
  EXPECT_EQ(size_on(24), 6 * kGiB);
  EXPECT_EQ(size_on(128), 16 * kGiB);
}

TEST(References, ADeclaredLinkSpeedJudgesCollectivesOverTcp) {
  pb::Run run = test_run(kStrictAllReduce, 4, 0);
  for (int node = 0; node < 4; ++node) {
    inventory_at(run, node).add_rails()->set_interface("eth0");
  }
  EXPECT_EQ(verdict_at(run, 0.048), pb::VERDICT_INCONCLUSIVE);
  run.mutable_manifest()->mutable_topology()->set_link_gbit_per_s(0.4);
  EXPECT_EQ(verdict_at(run, 0.048), pb::VERDICT_PASS);
  EXPECT_EQ(verdict_at(run, 0.016), pb::VERDICT_DEGRADED);
  // One stream cannot fill a fast link, and need not.
  run.mutable_manifest()->mutable_topology()->set_link_gbit_per_s(400);
  EXPECT_EQ(verdict_at(run, 2), pb::VERDICT_PASS);
}

constexpr const char* kRingSeries = R"(strict: true
benchmarks:
  - name: all_reduce
    placement: scaling
    optional: true
    params: {algorithm: ring, size: 2G}
    thresholds: [{metric: relative_efficiency, min: 0.7}])";

// NCCL's own cost model for its Simple protocol. The size is what the worker would grow it to.
pb::Run ring_series(int nodes, const std::function<double(int)>& link_gb_per_s) {
  return played(cluster_with_rails(kRingSeries, nodes, 8, kH100), [&](pb::Task& task,
                                                                      pb::Point& point) {
    const double ranks = task.ranks();
    const double bytes = std::clamp(ranks * 32 * kMiB, 2.0 * kGiB, 16.0 * kGiB);
    const double sent_kb = bytes * 2 * (ranks - 1) / ranks / 1e3;
    const double latency_us =
        (2 * (ranks - task.nodes_size()) * 3.4) + (2 * (task.nodes_size() - 1) * 20);
    set_all_reduce(task, bytes,
                   sent_kb / (latency_us + (sent_kb / link_gb_per_s(task.nodes_size()))), point);
  });
}

TEST(References, AHealthyRingPassesOn4096NodesThoughLatencyRulesIt) {
  const pb::Run run = ring_series(4096, [](int) { return 360; });
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
  EXPECT_LT(run.scaling().rbegin()->efficiency(), 0.3);
  EXPECT_EQ(run.results().judged(), 13);
}

TEST(References, ARingThatHalvesPastOneLeafIsFound) {
  EXPECT_THAT(faults_of(ring_series(64, [](int nodes) { return nodes > 32 ? 190 : 360; })),
              ElementsAre("config n[1-64]"));
}

TEST(References, ScalingHasABaselineWithinAnNvlinkDomainAndOneBetweenDomains) {
  pb::Run run = cluster_with_rails(kRingSeries, 54, 4, "NVIDIA GB200");
  // Names say nothing of racks here.
  join_by_nvlink(run, [](int node) { return node % 3; });
  run =
      all_reduce_at(run, [](const pb::Task& task) { return task.nodes_size() <= 18 ? 650 : 170; });
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
  std::map<int, int> baselines;
  for (const pb::Scaling& entry : run.scaling()) {
    baselines[static_cast<int>(entry.nodes())] = static_cast<int>(entry.baseline_nodes());
  }
  EXPECT_EQ(baselines, (std::map<int, int>{{2, 2}, {4, 2}, {8, 2}, {16, 2}, {32, 32}, {54, 32}}));
}

TEST(References, NvlinkDomainsAreEachOthersPeers) {
  pb::Run run = cluster_with_rails(
      "benchmarks: [{name: all_reduce, placement: each_nvlink_domain, params: {size: 8G}}]", 72, 4,
      "NVIDIA GB300");
  join_by_nvlink(run, [](int node) { return node / 18; });
  run = all_reduce_at(run, [](const pb::Task& task) { return task.nodes(0) == "n19" ? 780 : 937; });
  EXPECT_EQ(run.tasks_size(), 4);
  EXPECT_THAT(faults_of(run), ElementsAre("config n[19-36]"));
}

// `link` gives each pair's way by its two GPUs.
pb::Run gpu_copies(pb::Run run, const std::function<std::string(const pb::Task&, int, int)>& link) {
  run = plan_whole_run(std::move(run));
  for (pb::Task& task : *run.mutable_tasks()) {
    task.set_status(pb::TASK_STATUS_OK);
    const int gpus = inventory_at(run, 0).gpus_size();
    for (int pair = 0; pair < gpus * gpus; ++pair) {
      const auto [from, to] = std::div(pair, gpus);
      if (from == to) {
        continue;
      }
      pb::Point& point = *task.add_points();
      point.set_node(task.nodes(0));
      point.set_device(fmt::format("gpu{}", from));
      point.set_peer_device(fmt::format("gpu{}", to));
      (*point.mutable_params())["link"] = text_value(link(task, from, to));
      if (link(task, from, to) == "nvlink") {
        (*point.mutable_metrics())["bandwidth_gb_per_s"] = 375;
        (*point.mutable_bounded_by())["bandwidth_gb_per_s"] = "nvlink";
      }
    }
  }
  analyze(run);
  return run;
}

TEST(References, APairThatHasLostNvlinkIsNamed) {
  const pb::Run run = cluster_with_rails("benchmarks: [gpu_copy]", 1, 8, kH100);
  EXPECT_THAT(faults_of(gpu_copies(
                  run, [](auto&, int from, int to) { return from + to == 1 ? "pcie" : "nvlink"; })),
              ElementsAre("gpu_link n1/gpu0-gpu1"));
  EXPECT_THAT(
      faults_of(gpu_copies(
          run, [](auto&, int from, int to) { return from == 5 || to == 5 ? "host" : "nvlink"; })),
      ElementsAre("gpu_link n1/gpu5"));
}

TEST(References, EveryCopyThatLostNvlinkIsKnownWithoutItsFindingsText) {
  const pb::Run run = gpu_copies(
      cluster_with_rails("benchmarks: [gpu_copy]", 2, 8, kH100),
      [](const pb::Task& task, int, int) { return task.nodes(0) == "n1" ? "pcie" : "nvlink"; });
  ASSERT_THAT(faults_of(run), ElementsAre("gpu_link n1/gpus"));
  pb::Finding finding = run.findings(0);
  finding.clear_evidence();
  const LostNvlinks lost(run);
  const auto is_blamed = [&](const pb::Point& point) { return lost.is_blamed_in(point, finding); };
  EXPECT_EQ(std::ranges::count_if(run.tasks(0).points(), is_blamed), 8 * 7);
  EXPECT_EQ(std::ranges::count_if(run.tasks(1).points(), is_blamed), 0);
}

TEST(References, ABridgeIsExpectedWhereMostNodesHaveIt) {
  const pb::Run run = gpu_copies(test_run("benchmarks: [gpu_copy]", 3, 4, "NVIDIA H100 NVL"),
                                 [](const pb::Task& task, int from, int to) {
                                   const bool lost = task.nodes(0) == "n2" && from < 2;
                                   return from / 2 == to / 2 && !lost ? "nvlink" : "pcie";
                                 });
  ASSERT_THAT(faults_of(run), ElementsAre("gpu_link n2/gpu0-gpu1"));
  // Alone, the node has nothing to be compared with, so its pair must show NVLink to be cleared.
  const Demands demands = demands_behind(run.findings(0), RunIndex(run));
  std::vector<std::string> checks;
  for (const auto& [check, limits] : demands.by_check()) {
    checks.push_back(describe(*check));
  }
  EXPECT_THAT(checks, ::testing::Contains(HasSubstr("link=nvlink on gpu0 to gpu1")));
}

TEST(References, AHealthyPairIsBelievedWhateverNvmlSaysOfSwitches) {
  const pb::Run run = gpu_copies(test_run("benchmarks: [gpu_copy]", 1, 8),
                                 [](auto&, int, int) { return "nvlink"; });
  EXPECT_EQ(run.verdict(), pb::VERDICT_PASS);
}

TEST(References, GraceGpusAreHeldToC2cAndNotToPcie) {
  for (const char* model : {"NVIDIA GH200 480GB", "NVIDIA GB200", "NVIDIA GB300"}) {
    const pb::Run run = played(test_run("strict: true\nbenchmarks: [host_transfer]", 1, 1, model),
                               [](pb::Task&, pb::Point& point) {
                                 (*point.mutable_metrics())["bandwidth_gb_per_s"] = 200;
                                 (*point.mutable_bounded_by())["bandwidth_gb_per_s"] = "pcie";
                               });
    EXPECT_EQ(run.verdict(), pb::VERDICT_PASS) << model;
  }
  EXPECT_EQ(accelerator_called("b300").name, "NVIDIA B300 SXM6 AC");
}

// The job's one step becomes a custom benchmark whose `tflops` is better when lower.
pb::Run custom_errors(int nodes, const std::function<double(const std::string&)>& errors) {
  pb::Run run = test_run("strict: true\nbenchmarks: [gemm]", nodes, 1);
  pb::BenchmarkSpec& spec =
      *std::ranges::find(*run.mutable_manifest()->mutable_catalog()->mutable_benchmarks(), "gemm",
                         &pb::BenchmarkSpec::name);
  spec.set_custom(true);
  spec.mutable_metrics(0)->set_higher_is_better(false);
  for (int node = 0; node < nodes; ++node) {
    *inventory_at(run, node).add_custom_benchmarks() = spec;
  }
  return played(run, [&](pb::Task&, pb::Point& point) {
    point.clear_metrics();
    (*point.mutable_metrics())["tflops"] = errors(point.node());
  });
}

TEST(References, ACustomResultNeedsOneAndPeersAtZeroAgree) {
  EXPECT_EQ(custom_errors(1, [](auto&) { return 0; }).verdict(), pb::VERDICT_INCONCLUSIVE);
  EXPECT_EQ(custom_errors(4, [](auto&) { return 0; }).verdict(), pb::VERDICT_PASS);
  const pb::Run run =
      custom_errors(4, [](const std::string& node) { return node == "n3" ? 2 : 0; });
  EXPECT_THAT(faults_of(run), ElementsAre("gpu n3/gpu0"));
  EXPECT_THAT(render_run(run, false), ::testing::Not(::testing::ContainsRegex("nan|inf")));
}

TEST(References, ASuiteKeepsItsOwnKeysInsideAJob) {
  const auto job_of = [](const std::string& yaml, const std::vector<std::string>& overrides = {}) {
    return parse_job("mine.yaml", yaml, overrides, built_in_catalog());
  };
  const pb::Job nightly = job_of("benchmarks: [{suite: nightly}]");
  EXPECT_TRUE(nightly.yield_to_tenants() && nightly.track_drift());
  EXPECT_EQ(nightly.time_budget_s(), 1200);
  EXPECT_EQ(nightly.name(), "mine");
  EXPECT_TRUE(job_of("benchmarks: [{suite: acceptance}]").strict());
  EXPECT_FALSE(job_of("strict: false\nbenchmarks: [{suite: acceptance}]").strict());
  EXPECT_EQ(job_of("benchmarks: [{suite: nightly}]", {"time_budget=1m"}).time_budget_s(), 60);
}

}  // namespace
}  // namespace fabricbench
