#include <fmt/format.h>

#include "tests/support/programs.h"

namespace fabricbench {
namespace {

// These hold measured times against a server's known ones, so they run alone.
class KnownServer : public ProgramTest {
 protected:
  Json load(const std::string& page, const std::string& settings, int exit_code = 0) {
    return run_json(fmt::format("run load_test --backend cpu --seed 1 --allow-target {}{} {}", url,
                                page, settings),
                    exit_code)["tasks"][0];
  }

  std::string url;
  Process& server = start_test_server(url);
};

TEST_F(KnownServer, StressFindsItsCapacity) {
  const Json metrics = load(
      "/work",
      "--set profile=stress --set rate=40 --set duration=20s --set objective=250ms")["points"][0]
                                                                                    ["metrics"];
  std::cout << metrics << '\n';
  EXPECT_NEAR(metrics["capacity_per_s"], 200, 10);
  EXPECT_NEAR(metrics["highest_rate_per_s"], 190, 20);
}

TEST_F(KnownServer, AServerThatFillsEveryConnectionIsStillTheBottleneck) {
  const Json metrics = load("/work",
                            "--set profile=stress --set rate=50 --set duration=8s --set "
                            "objective=100ms --set connections=16")["points"][0]["metrics"];
  EXPECT_NEAR(metrics.value("capacity_per_s", 0.0), 200, 20);
}

TEST_F(KnownServer, ATargetThatOneAgentLacksEndsTheTaskAtOnce) {
  start_controller();
  start_agent("n1", "--backend cpu --allow-target " + url);
  start_agent("n2", "--backend cpu");
  wait_for_nodes(2);
  EXPECT_EQ(run_json("run load_test" + client(), 3)["tasks"][0]["status"], "unsupported");
}

TEST_F(KnownServer, TwoAgentsShareTheLoadAndSatisfyLittlesLaw) {
  const Json open =
      load("/work", "--local-agents 2 --set rate=150 --set duration=4s")["points"][0]["metrics"];
  EXPECT_NEAR(open["offered_per_s"], 150, 20);
  EXPECT_NEAR(
      open["mean_in_flight_count"].get<double>() /
          (open["achieved_per_s"].get<double>() * open["latency_mean_us"].get<double>() / 1e6),
      1, 0.05);
  const Json closed = load(
      "/work", "--local-agents 2 --set concurrency=7 --set duration=2s")["points"][0]["metrics"];
  EXPECT_NEAR(closed["achieved_per_s"], 200, 10);
  EXPECT_NEAR(closed["latency_p50_us"], 7 * 5000, 2000);
  std::cout << open << '\n' << closed << '\n';
}

TEST_F(KnownServer, AStallShowsInTheTailEvenWhereTheGeneratorCouldNotSend) {
  const Json point =
      load("/stall", "--set rate=100 --set duration=4s --set connections=1")["points"][0];
  std::cout << point["metrics"] << '\n';
  EXPECT_NEAR(point["metrics"]["latency_p99_us"], 1e6, 1e5);
  EXPECT_THAT(point["remarks"].dump(), HasSubstr("the generator was the bottleneck"));
}

TEST_F(KnownServer, ASpikesBacklogTakesItsTimeToClear) {
  // For 1 s, 100 requests more than it can serve; afterwards it has 140 a second to spare.
  const Json points =
      load("/work",
           "--set profile=spike --set rate=60 --set duration=6s --set objective=50ms")["points"];
  EXPECT_EQ(points.size(), 4);
  EXPECT_NEAR(points[0]["metrics"]["recovery_s"], 0.7, 0.45);
}

TEST_F(KnownServer, AStreamGivesTokenTimes) {
  write_text(path("token"), "sesame\n");
  write_text(
      path("agent.yaml"),
      fmt::format("targets: {{llm: {{url: '{}/chat', api: chat, model: m, token_file: token}}}}",
                  url));
  const Json result = run_json(
      "run load_test --backend cpu --set target=llm --set profile=ramp --set rate=40 --set "
      "duration=3s --set output_tokens=10 --config " +
          path("agent.yaml").string(),
      0);
  const Json metrics = result["tasks"][0]["points"][0]["metrics"];
  EXPECT_NEAR(metrics["first_token_p50_us"], 52'000, 5000);
  EXPECT_NEAR(metrics["inter_token_p50_us"], 10'000, 1000);
  EXPECT_EQ(result.dump().find("sesame"), std::string::npos);
}

TEST_F(KnownServer, OnlyAllowedTargetsAreSentToAndNoRedirectIsFollowed) {
  EXPECT_THAT(load("/redirect", "--set rate=50 --set duration=500ms", 3)["reason"],
              HasSubstr("HTTP 302, a redirect, which is not followed"));
  EXPECT_THAT(load("/work", "--set target=" + url + "/elsewhere", 3)["reason"],
              HasSubstr("operator has allowed"));
  EXPECT_EQ(server.err().find("followed"), std::string::npos);
}

}  // namespace
}  // namespace fabricbench
