// Two ends of a TCP probe in one process, on loopback.
#include "kernels/transports/tcp/tcp_transport.h"

#include <gtest/gtest.h>

#include <future>

namespace fabricbench {
namespace {

struct Exchange {
  std::vector<RateSample> samples;
  Mismatches wrong;
};

struct Sending {
  const char* from = "127.0.0.2";
  std::uint64_t seed = 1;
  std::uint64_t error_in_secret = 0;
};

// The receiver has seed 1, and expects its partner at 127.0.0.2.
Exchange stream_over_loopback(const Sending& sending) {
  const Address own = parse_address("127.0.0.3");
  const auto receiver = make_tcp_transport({.address = own}, 1);
  const auto sender = make_tcp_transport({.address = parse_address(sending.from)}, sending.seed);
  Offer offer = receiver->offer();
  offer.at(1) += sending.error_in_secret;
  sender->connect(own, offer);
  receiver->connect(parse_address("127.0.0.2"), sender->offer());
  auto samples =
      std::async(std::launch::async, [&] { return sender->open(kFirstLabel, 2)->stream(0.1); });
  const Mismatches wrong = receiver->serve(
      [&] { return samples.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
  return {.samples = samples.get(), .wrong = wrong};
}

TEST(TcpTransport, DataIsChecked) {
  const Exchange good = stream_over_loopback({});
  EXPECT_GT(median_gb_per_s(good.samples), 0);
  EXPECT_EQ(good.wrong.count, 0);
  EXPECT_GT(stream_over_loopback({.seed = 2}).wrong.count, 0);
}

TEST(TcpTransport, NothingIsReadFromAnotherAddressOrWithoutTheSecret) {
  EXPECT_EQ(stream_over_loopback({.from = "127.0.0.4", .seed = 2}).wrong.count, 0);
  EXPECT_EQ(stream_over_loopback({.seed = 2, .error_in_secret = 1}).wrong.count, 0);
}

}  // namespace
}  // namespace fabricbench
