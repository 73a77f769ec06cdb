// A standing controller and agents, over TCP on loopback.
#include <csignal>

#include "common/rpc/rpc.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

constexpr const char* kShortJob = "all_reduce --set size=1K --set iterations=3";
constexpr const char* kEndlessJob = "all_reduce --set size=1K --set iterations=1000000000";

class Cluster : public ProgramTest {
 protected:
  void SetUp() override {
    controller = &start_controller();
    agents = {&start_agent("n1", "--label rack=a"), &start_agent("n2", "--label rack=a"),
              &start_agent("n3", "--label rack=b")};
    wait_for_nodes(3);
  }

  Process* controller = nullptr;
  std::vector<Process*> agents;
};

TEST_F(Cluster, ListsNodesWithTheirInventory) {
  const Json node = run_json("nodes" + client(), 0)["nodes"][2];
  EXPECT_EQ(node["name"], "n3");
  EXPECT_EQ(node["state"], "ready");
  EXPECT_EQ(node["labels"]["rack"], "b");
  EXPECT_GE(node["inventory"]["cpu"]["numa_nodes"].size(), 1);
  EXPECT_THAT(node["inventory"]["versions"]["mpi"], HasSubstr("Open MPI"));
  EXPECT_EQ(run("nodes --insecure", {{"FABRICBENCH_CONTROLLER", address()}}).out,
            run("nodes" + client()).out);
}

TEST_F(Cluster, ChoosesNodesByListOrLabel) {
  const auto nodes_of = [&](const std::string& choice) {
    return run_json(fmt::format("run {} {} {}", kShortJob, choice, client()),
                    0)["tasks"][0]["nodes"];
  };
  EXPECT_EQ(nodes_of(""), Json({"n1", "n2", "n3"}));
  EXPECT_EQ(nodes_of("--nodes n[1,3]"), Json::array({"n1", "n3"}));
  EXPECT_EQ(nodes_of("--selector rack=a"), Json::array({"n1", "n2"}));
  const Finished none = run("run --selector rack=z" + client());
  EXPECT_EQ(none.exit_code, 3);
  EXPECT_THAT(none.err, HasSubstr("rack=a, rack=b"));
  EXPECT_EQ(run_json("runs" + client(), 0)["runs"].size(), 3);
}

TEST_F(Cluster, ServesHealthAndReflection) {
  const auto channel = open_channel({.address = address(), .insecure = true});
  grpc::ClientContext health_context;
  grpc::health::v1::HealthCheckResponse health;
  ASSERT_TRUE(grpc::health::v1::Health::NewStub(channel)->Check(&health_context, {}, &health).ok());
  EXPECT_EQ(health.status(), grpc::health::v1::HealthCheckResponse::SERVING);

  namespace reflection = grpc::reflection::v1alpha;
  grpc::ClientContext context;
  const auto stub = reflection::ServerReflection::NewStub(channel);
  const auto stream = stub->ServerReflectionInfo(&context);
  reflection::ServerReflectionRequest request;
  request.set_file_containing_symbol("fabricbench.v1.Controller");
  reflection::ServerReflectionResponse response;
  ASSERT_TRUE(stream->Write(request) && stream->Read(&response));
  EXPECT_THAT(response.file_descriptor_response().file_descriptor_proto(),
              ::testing::Contains(HasSubstr("Submit")));
}

TEST_F(Cluster, HigherPrioritiesGoFirstAndFreeNodesAreUsed) {
  const std::string holder = submit(fmt::format("{} --nodes n[1-2]", kEndlessJob));
  const std::string low = submit(fmt::format("{} --nodes n[1-2]", kShortJob));
  const std::string high = submit(fmt::format("{} --nodes n2 --priority 5", kShortJob));
  const std::string dropped = submit(fmt::format("{} --nodes n1", kShortJob));
  show(submit(fmt::format("{} --nodes n3", kShortJob)), 0);
  EXPECT_EQ(run_json("nodes" + client(), 0)["nodes"][0]["run_id"], holder);
  EXPECT_EQ(run_json("show " + low + client(), 3)["state"], "queued");

  EXPECT_EQ(run_json("cancel " + dropped + client(), 0)["state"], "cancelled");
  run_json("cancel " + holder + client(), 0);
  const Json cancelled = show(holder, 3);
  EXPECT_EQ(cancelled["tasks"][0]["status"], "cancelled");
  EXPECT_LE(cancelled["finished_unix_ms"], show(high, 0)["started_unix_ms"]);
  EXPECT_LE(show(high, 0)["finished_unix_ms"], show(low, 0)["started_unix_ms"]);
}

TEST_F(Cluster, AnAgentThatDiesEndsItsTaskAndStaysExpectedUntilForgotten) {
  const std::string id = submit(kEndlessJob);
  ASSERT_TRUE(eventually([&] { return workers().size() == 6; }));
  agents[1]->signal(SIGKILL);
  EXPECT_THAT(show(id, 3)["tasks"][0]["reason"],
              HasSubstr("rank 1 (n2/host): its agent disconnected"));
  EXPECT_TRUE(eventually([&] { return workers().empty(); }));

  write_text(
      path("job.yaml"),
      "wait_for_nodes: 0s\nbenchmarks: [{name: all_reduce, params: {size: 1K, iterations: 2}}]");
  const Json partial = run_json("run " + path("job.yaml").string() + client(), 3);
  EXPECT_EQ(partial["tasks"][0]["status"], "skipped");
  EXPECT_EQ(partial["tasks"][1]["nodes"], Json::array({"n1", "n3"}));
  EXPECT_EQ(partial["tasks"][1]["status"], "ok");
  EXPECT_EQ(run("nodes --forget n1" + client()).exit_code, 3);
  EXPECT_EQ(run_json("nodes --forget n2" + client(), 0)["nodes"].size(), 2);
  run_json("run " + path("job.yaml").string() + client(), 0);
}

TEST_F(Cluster, ARunWaitsForANodeThatIsStillComing) {
  const std::string id = submit(fmt::format("{} --nodes n[3-4]", kShortJob));
  start_agent("n4");
  EXPECT_EQ(show(id, 0)["tasks"][0]["ranks"], 2);
}

TEST_F(Cluster, ARestartedControllerResumesAndItsWatcherCarriesOn) {
  write_text(path("job.yaml"),
             "nodes: n1\nbenchmarks:\n- {name: memory_test, params: {size: 1M}}\n"
             "- {name: burn, params: {shape: 128, duration: 2s}}");
  Process& watcher = start("run --format json " + path("job.yaml").string() + client());
  ASSERT_TRUE(
      eventually([&] { return watcher.err().find("memory_test on n1: ok") != std::string::npos; }));
  controller->signal(SIGKILL);
  controller->wait();
  start_controller(address());
  const Finished finished = watcher.wait();
  EXPECT_EQ(finished.exit_code, 0) << finished.err;
  ASSERT_EQ(finished.json()["tasks"].size(), 2);
  EXPECT_EQ(finished.json()["tasks"][0]["points"].size(), 1);
}

TEST_F(Cluster, RefusesASecondControllerOrAgentAndStopsCleanly) {
  EXPECT_THAT(run("controller --insecure --listen " + address()).err, HasSubstr("cannot listen"));
  EXPECT_THAT(
      run("controller --insecure --listen 127.0.0.1:0 --db " + path("cluster.db").string()).err,
      HasSubstr("another fabricbench is using the store"));
  const Process& twin = start_agent("n1");
  EXPECT_TRUE(
      eventually([&] { return twin.err().find("is connected as n1") != std::string::npos; }));
  for (Process* process : {agents[0], controller}) {
    process->signal(SIGTERM);
    EXPECT_EQ(process->wait().exit_code, 0);
  }
  EXPECT_EQ(run("runs" + client()).exit_code, 3);
}

}  // namespace
}  // namespace fabricbench
