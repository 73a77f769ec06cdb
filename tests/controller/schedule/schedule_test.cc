#include <fstream>

#include "controller/schedule/gate.h"
#include "controller/schedule/silent_peers.h"
#include "tests/support/errors.h"
#include "tests/support/manual_time.h"

namespace fabricbench {
namespace {

TEST(Gate, OpensWhenAllHaveArrivedOrGone) {
  const ManualTime time;
  Gate gate(time);
  for (const char* attempt : {"a", "b", "c"}) {
    gate.expect(attempt);
  }
  gate.arrive("a", 100);
  gate.arrive("b", 100);
  EXPECT_THAT(gate.open_if_due(), IsEmpty());
  gate.forget("c");
  EXPECT_THAT(gate.open_if_due(), ElementsAre("a", "b"));
}

TEST(Gate, WaitsOnlyOnceForOneThatHangs) {
  ManualTime time;
  Gate gate(time);
  gate.expect("a");
  gate.expect("hung");
  gate.arrive("a", 100);
  time.advance(std::chrono::seconds(99));
  EXPECT_THAT(gate.open_if_due(), IsEmpty());
  time.advance(std::chrono::seconds(1));
  EXPECT_THAT(gate.open_if_due(), ElementsAre("a"));
  gate.arrive("a", 100);
  EXPECT_THAT(gate.open_if_due(), ElementsAre("a"));
}

TEST(SilentPeers, AreThoseWithManyRetransmissions) {
  const TemporaryDirectory tables("/tmp");
  std::ofstream(tables.path() / "tcp")
      << "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout\n"
      << "0: 0100007F:1D2E 03004D0A:C350 01 0:0 01:0 00000006 0 0 1\n"
      << "1: 0100007F:1D2E 04004D0A:C350 01 0:0 01:0 00000001 0 0 1\n";
  std::ofstream(tables.path() / "tcp6")
      << "0: 0:1D2E 0000000000000000FFFF000005004D0A:0050 01 0:0 01:0 00000005 0 0 1\n";
  EXPECT_THAT(silent_peers(tables.path()), ElementsAre("10.77.0.3:50000", "10.77.0.5:80"));
}

}  // namespace
}  // namespace fabricbench
