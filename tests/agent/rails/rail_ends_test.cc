#include "agent/rails/rail_ends.h"

#include <gtest/gtest.h>

namespace fabricbench {
namespace {

TEST(Lldp, EachInterfaceWithOneNeighbourGetsItsSwitchAndPort) {
  const auto neighbours = parse_lldp_neighbours(
      "lldp.eth0.rid=1\nlldp.eth0.chassis.mac=02:00:00:00:00:01\nlldp.eth0.chassis.name=leaf1\n"
      "lldp.eth0.chassis.descr=a=b\nlldp.eth0.port.ifname=Ethernet1/3\nlldp.eth0.port.descr=to n3\n"
      "lldp.bond0.7.rid=2\nlldp.bond0.7.chassis.mac=02:00:00:00:00:02\n"
      "lldp.bond0.7.port.mac=02:00:00:00:00:03\nlldp.bond0.7.port.descr=swp4\n"
      "lldp.eth2.rid=3\nlldp.eth2.chassis.name=one\nlldp.eth2.rid=4\nlldp.eth2.chassis.name=two\n");
  ASSERT_EQ(neighbours.size(), 2);
  EXPECT_EQ(neighbours.at("eth0").device(), "leaf1");
  EXPECT_EQ(neighbours.at("eth0").port(), "Ethernet1/3");
  EXPECT_EQ(neighbours.at("bond0.7").device(), "02:00:00:00:00:02");
  EXPECT_EQ(neighbours.at("bond0.7").port(), "swp4");
}

}  // namespace
}  // namespace fabricbench
