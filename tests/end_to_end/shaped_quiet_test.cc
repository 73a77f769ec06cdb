// Real agents beside a real tenant, in the network that support/shaped_fabric.sh builds.
#include <set>
#include <thread>

#include "tests/support/programs.h"

namespace fabricbench {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class ShapedFabricTenants : public ProgramTest {
 protected:
  void SetUp() override {
    if (!environment_variable("SHAPED_FABRIC")) {
      GTEST_SKIP() << "run this under tests/support/shaped_fabric.sh";
    }
    start_controller("10.77.0.254:0");
    for (const std::string host : {"h1", "h2", "h3", "h4"}) {
      // They enter only the network namespace, so their /sys still shows the head node's.
      start_agent(host, "--interface eth0 --busy-file " + path(host + ".busy").string(), {},
                  "nsenter --net=/run/netns/" + host);
    }
    wait_for_nodes(4);
  }

  // Four connections, so that the stream takes most of the link.
  void stream_from_h1_to_h2() {
    const Process& receiver = start_command({"ip", "netns", "exec", "h2", "python3", "-c", R"(
import socket, sys, threading
server = socket.create_server(("10.77.0.2", 5001))
print("listening", file=sys.stderr, flush=True)
def drain(connection):
    while connection.recv(1 << 20): pass
while True: threading.Thread(target=drain, args=[server.accept()[0]]).start())"});
    ASSERT_TRUE(eventually([&] { return !receiver.err().empty(); }));
    const Process& sender = start_command({"ip", "netns", "exec", "h1", "python3", "-c", R"(
import socket, sys, threading
def fill(connection):
    while True: connection.sendall(bytes(1 << 20))
for _ in range(4):
    threading.Thread(target=fill, args=[socket.create_connection(("10.77.0.2", 5001))]).start()
print("sending", file=sys.stderr, flush=True))"});
    ASSERT_TRUE(eventually([&] { return !sender.err().empty(); }));
  }

  Json result_of(const std::string& job) {
    return run("run --format json " + job + client()).json();
  }

  static std::set<std::string> nodes_disturbed_by(const std::string& kind, const Json& result) {
    std::set<std::string> nodes;
    for (const Json& task : result["tasks"]) {
      for (const Json& rank : task["rank_details"]) {
        for (const Json& disturbance : rank["disturbances"]) {
          if (disturbance["kind"] == kind) {
            nodes.insert(rank["node"].get<std::string>());
          }
        }
      }
    }
    return nodes;
  }
};

TEST_F(ShapedFabricTenants, AStreamBetweenTwoNodesGetsNoCableBlamed) {
  stream_from_h1_to_h2();
  const Json result = result_of("fabric --set budget=300ms");
  EXPECT_THAT(faults_in(result), IsEmpty());
  EXPECT_EQ(result["verdict"], "inconclusive");
  EXPECT_THAT(nodes_disturbed_by("traffic", result), ElementsAre("h1", "h2"));
  EXPECT_THAT(result["unmeasured"].get<std::vector<std::string>>(),
              Contains(HasSubstr("other traffic on h[1-2]")));
}

TEST_F(ShapedFabricTenants, ACollectiveTellsItsOwnBytesFromOthersAndRunsOnABusyNode) {
  const std::string job = "all_reduce --set size=4M --set iterations=3";
  EXPECT_THAT(nodes_disturbed_by("traffic", result_of(job)), IsEmpty());
  stream_from_h1_to_h2();
  write_text(path("h3.busy"), "");
  const Json result = result_of(job);
  EXPECT_EQ(result["tasks"][0]["status"], "ok");
  EXPECT_THAT(nodes_disturbed_by("traffic", result), ElementsAre("h1", "h2"));
  EXPECT_THAT(nodes_disturbed_by("tenant", result), ElementsAre("h3"));
}

TEST_F(ShapedFabricTenants, BusyLoopsOnEveryCoreAreNoticedAndGetNothingBlamed) {
  for (unsigned core = 0; core < std::thread::hardware_concurrency(); ++core) {
    start_command({"sh", "-c", "while :; do :; done"});
  }
  const Json result = result_of("burn --nodes h1 --set duration=2s --set shape=256 --set size=16M");
  EXPECT_THAT(faults_in(result), IsEmpty());
  EXPECT_THAT(nodes_disturbed_by("cpu", result), ElementsAre("h1"));
}

}  // namespace
}  // namespace fabricbench
