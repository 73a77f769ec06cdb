#include "domain/topology/topology.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

TEST(TopologyCables, EachIsListedOnceAndTheyGiveTheSwitches) {
  const pb::Topology topology = parse_topology("t.yaml", R"(
nodes: n[1-2]
link_gbit_per_s: 400
cables:
  - {from: "n1:mlx5_0:1", to: "leaf1:swp1"}
  - {from: "n2:mlx5_0:1", to: "leaf2:swp1"}
  - {from: "leaf1:swp9", to: "spine1:swp1", from_address: 10.0.0.1/30, gbit_per_s: 800}
  - {from: "spine1:swp1", to: "leaf1:swp9", from_address: 10.0.0.2}
  - {from: "leaf2:swp9", to: "spine1:swp2"})");
  ASSERT_EQ(topology.cables_size(), 4);
  EXPECT_EQ(topology.cables(0).ends(0).port(), "mlx5_0:1");
  EXPECT_EQ(topology.cables(0).gbit_per_s(), 400);
  EXPECT_EQ(topology.cables(2).gbit_per_s(), 800);
  EXPECT_EQ(topology.cables(2).ends(0).address(), "10.0.0.1");
  EXPECT_EQ(topology.cables(2).ends(1).address(), "10.0.0.2");
  ASSERT_EQ(topology.switches_size(), 3);
  EXPECT_THAT(topology.switches(2).switches(), ElementsAre("leaf1", "leaf2"));
}

TEST(TopologyCables, AMistakeIsRefusedWithItsLine) {
  const std::map<std::string, std::string> messages_by_cable = {
      {"{from: 'a:1', to: 'c:1'}", "a:1 has another cable"},
      {"{from: 'a:2', to: 'c'}", "DEVICE:PORT"},
      {"{from: 'a:2', to: 'a:3'}", "both of its ends"},
      {"{from: 'a:2'}", "needs a from and a to"},
      {"{from: 'a:2', to: 'c:1', to_address: 10.0.0.1}", "an address of a already"},
      {"{from: 'a:2', to: 'c:1', to_address: 10.0.0}", "not an IPv4 address"}};
  for (const auto& entry : messages_by_cable) {
    EXPECT_THAT(refusal([&] {
                  parse_topology("t.yaml",
                                 "cables:\n- {from: 'a:1', to: 'b:1', from_address: 10.0.0.1}\n- " +
                                     entry.first);
                }),
                AllOf(HasSubstr("t.yaml:3"), HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace fabricbench
