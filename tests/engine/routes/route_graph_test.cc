// Traces that are written out here, and owe nothing to the simulator.
#include "engine/routes/route_graph.h"

#include <list>

#include "tests/support/runs.h"

namespace fabricbench {
namespace {

// Three nodes, each on a leaf of its own, under two spines.
class TracedFabric : public ::testing::Test {
 protected:
  // Gives the route from one leaf over one spine to another leaf.
  using Router = std::function<std::string(int from, int spine, int to)>;

  const RouteGraph& graph_of(const Router& route) {
    std::vector<const pb::Node*> nodes;
    for (int leaf = 1; leaf <= 3; ++leaf) {
      pb::Node& node = nodes_.emplace_back(test_node(fmt::format("n{}", leaf), 0));
      pb::Rail& rail = *node.mutable_inventory()->add_rails();
      rail.set_interface("eth0");
      rail.set_address(fmt::format("192.168.{}.9/24", leaf));
      nodes.push_back(&node);
    }
    std::vector<const pb::Task*> tasks;
    for (int from = 1; from <= 3; ++from) {
      for (const int to : {(from % 3) + 1, ((from + 1) % 3) + 1}) {
        pb::Task& task = tasks_.emplace_back();
        task.add_nodes(fmt::format("n{}", from));
        task.add_nodes(fmt::format("n{}", to));
        task.mutable_flow_plan()->set_pattern(pb::FLOW_PATTERN_TRACE);
        pb::Traces& traces = *task.add_points()->add_traces();
        for (int label = 0; label < 16; ++label) {
          traces.add_routes(route(from, (label % 2) + 1, to));
        }
        tasks.push_back(&task);
      }
    }
    const FabricMap& map = map_.emplace(nodes, topology_);
    return graph_.emplace(map, set_.emplace(map, tasks));
  }

  static std::string from_ingress_ports(int from, int spine, int to) {
    return fmt::format("192.168.{0}.1 10.{0}.{1}.2 10.{2}.{1}.1", from, spine, to);
  }

 private:
  std::list<pb::Node> nodes_;
  std::list<pb::Task> tasks_;
  pb::Topology topology_;
  std::optional<FabricMap> map_;
  std::optional<TraceSet> set_;
  std::optional<RouteGraph> graph_;
};

TEST_F(TracedFabric, TheAddressesOfPortsAreJoinedIntoSwitchesAndCables) {
  const RouteGraph& graph = graph_of(from_ingress_ports);
  EXPECT_EQ(graph.problem(), std::nullopt);
  EXPECT_EQ(graph.switches().size(), 5);
  ASSERT_EQ(graph.cables().size(), 6);
  for (const TracedCable& cable : graph.cables()) {
    EXPECT_EQ(cable.upper_address, cable.lower_address + 1);
    EXPECT_EQ(graph.switches()[cable.upper].addresses.size(), 3);
  }
}

TEST_F(TracedFabric, ConsecutiveLoopbackAddressesAreNotTakenForTheEndsOfACable) {
  const RouteGraph& graph = graph_of([](int from, int spine, int to) {
    return fmt::format("10.0.0.{} 10.0.0.{} 10.0.0.{}", from, 3 + spine, to);
  });
  EXPECT_EQ(graph.problem(), std::nullopt);
  EXPECT_EQ(graph.switches().size(), 5);
  EXPECT_EQ(graph.cables().size(), 6);
  EXPECT_TRUE(std::ranges::all_of(graph.links(), &Link::may_be_several));
}

TEST_F(TracedFabric, AnswersFromTheWayBackGiveNoMap) {
  const RouteGraph& graph = graph_of([](int from, int spine, int to) {
    return fmt::format("192.168.{0}.1 10.{0}.{1}.2 10.{2}.{3}.1", from, spine, to, (from % 2) + 1);
  });
  EXPECT_THAT(graph.problem().value_or(""), HasSubstr("icmp_errors_use_inbound_ifaddr"));
}

TEST_F(TracedFabric, ATunnelGivesNoMap) {
  const RouteGraph& graph = graph_of([](int from, int /*spine*/, int to) {
    return fmt::format("192.168.{}.1 192.168.{}.1", from, to);
  });
  EXPECT_THAT(graph.problem().value_or(""), HasSubstr("tunnel"));
}

TEST_F(TracedFabric, TracesThatEndInSilencePointToTheCableThatWasSeenOneWay) {
  const RouteGraph& graph = graph_of([](int from, int spine, int to) {
    return from == 1 && spine == 2 ? "192.168.1.1 * *" : from_ingress_ports(from, spine, to);
  });
  const auto hole = std::ranges::find_if(graph.links(), &Link::is_presumed);
  ASSERT_NE(hole, graph.links().end());
  EXPECT_TRUE(hole->is_upward);
  EXPECT_EQ(format_address(graph.cables()[hole->cable].upper_address), "10.1.2.2");
}

}  // namespace
}  // namespace fabricbench
