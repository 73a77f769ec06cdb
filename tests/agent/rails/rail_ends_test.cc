#include "agent/rails/rail_ends.h"

#include <gtest/gtest.h>

#include <fstream>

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

TEST(RoceAddress, IsThatOfTheGidWhichJobsUse) {
  const TemporaryDirectory port(fs::temp_directory_path());
  fs::create_directory(port.path() / "gids");
  int index = 0;
  for (const char* gid :
       {"fe80:0000:0000:0000:0ac0:ebff:fe00:0001", "0000:0000:0000:0000:0000:ffff:a9fe:0001",
        "0000:0000:0000:0000:0000:ffff:0a00:0001", "0000:0000:0000:0000:0000:ffff:0a07:0001"}) {
    std::ofstream(port.path() / "gids" / std::to_string(index++)) << gid << "\n";
  }
  const InterfaceAddresses addresses = {{"eth0", parse_address("169.254.0.1"), 16},
                                        {"eth0", parse_address("10.0.0.1"), 24},
                                        {"eth0.7", parse_address("10.7.0.1"), 24}};
  const auto address_at = [&](std::optional<std::uint64_t> gid_index) {
    return address_of_roce_port(port.path(), gid_index, addresses)
        .value_or(NetdevAddress{})
        .address;
  };
  EXPECT_EQ(address_at(std::nullopt), parse_address("10.0.0.1"));
  EXPECT_EQ(address_at(3), parse_address("10.7.0.1"));
  EXPECT_EQ(address_at(0), kNoAddress);
}

}  // namespace
}  // namespace fabricbench
