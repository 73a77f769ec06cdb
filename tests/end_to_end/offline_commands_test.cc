// import, topology and simulate. Other people's files are tried where they are at hand.
#include <fmt/format.h>

#include "common/text.h"
#include "common/units.h"
#include "tests/support/nccl_logs.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

using OfflineCommand = ProgramTest;

TEST_F(OfflineCommand, AnUnreadableFileIsNamedAndRulesOutAPass) {
  write_text(path("logs/good.log"), pair_log("n1", "n2", 44));
  EXPECT_EQ(run_json("import " + path("logs").string(), 0)["origin"], "imported");
  write_text(path("logs/empty.log"), "");
  EXPECT_THAT(run_json("import " + path("logs").string(), 3)["unmeasured"][0],
              HasSubstr("empty.log: it is empty"));
  EXPECT_EQ(run("import " + path("logs/empty.log").string()).exit_code, 2);
  EXPECT_EQ(run_json("runs", 0)["runs"].size(), 2);
}

TEST_F(OfflineCommand, AControllerStoresAnImport) {
  start_controller();
  write_text(path("a.log"), pair_log("n1", "n2", 44));
  const Json result = run_json("import " + path("a.log").string() + client(), 0);
  EXPECT_EQ(run_json("show latest" + client(), 0), result);
  EXPECT_EQ(run("rerun latest" + client()).exit_code, 2);
}

TEST_F(OfflineCommand, TheExampleScenarioIsDiagnosedAndMarkedSimulated) {
  const std::string command = "simulate " SOURCE_DIR "/deploy/scenarios/five-faults.yaml";
  const Json result = run_json(command + " --db " + path("s.db").string(), 1);
  EXPECT_THAT(faults_in(result), ::testing::UnorderedElementsAre(
                                     "nic n17/mlx5_3:1", "gpu_link n140/gpu0", "node n300",
                                     "switch leaf7/mlx5_5:1", "uplink leaf12/mlx5_1:1/uplink"));
  EXPECT_EQ(result["origin"], "simulated");
  for (const char* view : {"show latest", "runs"}) {
    EXPECT_THAT(to_lower(run(fmt::format("{} --db {}", view, path("s.db").string())).out),
                HasSubstr("simulated"));
  }
}

class RealFiles : public ProgramTest {
 protected:
  void SetUp() override {
    if (!fs::exists(data(""))) {
      GTEST_SKIP() << "the sample files are not at " << data("");
    }
  }
  static std::string data(const std::string& name) { return SOURCE_DIR "/../shared/data/" + name; }
  static Json expected(const std::string& folder) {
    return Json::parse(read_file(data(folder + "/expected.json"), kMiB))["files"];
  }
};

TEST_F(RealFiles, AnEvenClusterHasNoFault) {
  EXPECT_THAT(faults_in(run_json("import " + data("pairs/even-10-nodes"), 0)),
              ::testing::IsEmpty());
}

TEST_F(RealFiles, ATroubledClusterHasThirteenPathsAndNoSlowNode) {
  std::vector<std::string> paths;
  for (const auto& [a, b] : {std::pair(1, 4),
                             {2, 3},
                             {2, 6},
                             {4, 6},
                             {4, 9},
                             {11, 12},
                             {13, 16},
                             {13, 17},
                             {2, 8},
                             {3, 8},
                             {8, 9},
                             {5, 16},
                             {7, 16}}) {
    paths.push_back(fmt::format("path cnode2-[{:03}{}{:03}]", a, b == a + 1 ? '-' : ',', b));
  }
  EXPECT_THAT(faults_in(run_json("import " + data("pairs/troubled-17-nodes"), 1)),
              ::testing::UnorderedElementsAreArray(paths));
}

TEST_F(RealFiles, EveryTopologyMatches) {
  const Json files = expected("topology");
  for (const auto& [name, facts] : files.items()) {
    const Json topology = run_json("topology " + data("topology/" + name), 0);
    EXPECT_EQ(topology["nodes"].size(), facts["node_count"]) << name;
    const auto leaves = std::count_if(topology["switches"].begin(), topology["switches"].end(),
                                      [](const Json& entry) { return entry["level"] == 0; });
    EXPECT_EQ(leaves,
              facts["leaf_switch_count"].is_null() ? 0 : facts["leaf_switch_count"].get<int>())
        << name;
    EXPECT_EQ(topology["switches"].size() - leaves, facts.value("upper_switch_count", 0)) << name;
  }
}

// A task in the terms of expected.json.
Json facts_of(const Json& task) {
  Json facts = {{"collective", task["benchmark"]},
                {"ranks", task["ranks"]},
                {"distinct_hosts", task["nodes"].size()},
                {"avg_bus_bandwidth", task.value("average_busbw_gb_per_s", Json())},
                {"data_rows", 0},
                {"total_wrong", 0},
                {"largest_size_bytes", -1}};
  for (const Json& point : task["points"]) {
    facts["total_wrong"] = facts["total_wrong"].get<std::int64_t>() + point.value("wrong", 0);
    if (point["params"]["in_place"] == false) {
      facts["data_rows"] = facts["data_rows"].get<int>() + 1;
      if (point["params"]["size_bytes"] > facts["largest_size_bytes"]) {
        facts["largest_size_bytes"] = point["params"]["size_bytes"];
        facts["oop_busbw_at_largest"] = point["metrics"]["busbw_gb_per_s"];
      }
    }
  }
  return facts;
}

TEST_F(RealFiles, EveryLogMatches) {
  const Json files = expected("nccl-logs");
  for (const auto& [name, file] : files.items()) {
    const Json tasks =
        run("import --format json --benchmark gather " + data("nccl-logs/" + name)).json()["tasks"];
    ASSERT_EQ(tasks.size(), file["runs"].size()) << name;
    for (size_t i = 0; i < tasks.size(); ++i) {
      const Json& wanted = file["runs"][i];
      const Json facts = facts_of(tasks[i]);
      for (const auto& [key, value] : facts.items()) {
        EXPECT_TRUE(wanted.value(key, Json()).is_null() || wanted[key] == value)
            << name << " " << key << " " << value;
      }
      EXPECT_EQ(tasks[i]["status"] == "ok",
                wanted["complete"] == true && !(wanted["total_wrong"] > 0))
          << name;
    }
  }
}

TEST_F(RealFiles, ALogsEnvironmentIsNotStored) {
  const std::string log = data("nccl-logs/json-two-ranks-h200.json");
  const std::string result = run("import --format json " + log).out;
  const std::string stored = read_file(path("state/fabricbench/results.db"), kGiB) + result;
  const Json variables = Json::parse(read_file(log, kMiB))["env"];
  ASSERT_FALSE(variables.empty());
  for (const std::string variable : variables) {
    EXPECT_EQ(stored.find(variable), std::string::npos) << variable;
  }
}

}  // namespace
}  // namespace fabricbench
