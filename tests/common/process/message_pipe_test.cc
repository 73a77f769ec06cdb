#include "common/process/message_pipe.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "proto/worker_pipe.pb.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

std::pair<MessagePipe, MessagePipe> connected_pipes() {
  std::array<int, 2> ends{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  return {MessagePipe(FileDescriptor(ends[0])), MessagePipe(FileDescriptor(ends[1]))};
}

TEST(MessagePipe, CarriesMessagesLargerThanTheSocketsBufferAndThenEnds) {
  auto pipes = connected_pipes();
  v1::Contribution sent;
  sent.set_blob(std::string(3'000'000, 'x'));
  const std::jthread writer([&sent, pipe = std::move(pipes.first)]() mutable {
    pipe.send(sent);
    pipe.send(v1::Contribution());
  });
  v1::Contribution received;
  ASSERT_TRUE(pipes.second.receive(received));
  EXPECT_EQ(received.blob(), sent.blob());
  ASSERT_TRUE(pipes.second.receive(received));
  EXPECT_EQ(received.blob(), "");
  EXPECT_FALSE(pipes.second.receive(received));
}

TEST(MessagePipe, RefusesStrayText) {
  auto pipes = connected_pipes();
  ASSERT_EQ(::write(pipes.first.descriptor(), "NCCL INFO", 9), 9);
  v1::Contribution received;
  EXPECT_THAT(refusal([&] { pipes.second.receive(received); }, ErrorKind::failed),
              HasSubstr("not a message"));
}

}  // namespace
}  // namespace fabricbench
