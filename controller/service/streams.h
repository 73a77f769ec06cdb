// Calls that take none of gRPC's own threads, of which there are only so many.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace fabricbench {

// Runs `work`, and turns whatever it throws into a status.
grpc::Status status_of(const std::function<void()>& work);

// A reply of many messages, written by code that waits for each. It frees itself after Finish.
template <typename Message>
class BlockingStream final : public grpc::ServerWriteReactor<Message> {
 public:
  static BlockingStream* open() { return new BlockingStream; }

  // False if the client has gone.
  bool write(const Message& message) {
    std::future<bool> result = written_.get_future();
    this->StartWrite(&message);
    return result.get();
  }

  void OnWriteDone(bool ok) override { std::exchange(written_, {}).set_value(ok); }
  void OnDone() override { delete this; }

 private:
  BlockingStream() = default;

  std::promise<bool> written_;
};

// Threads for such replies, started as they are needed. When all are busy, a reply waits its turn,
// where gRPC would refuse it and every other call too.
class StreamThreads {
 public:
  explicit StreamThreads(size_t most_threads) : most_threads_(most_threads) {}

  // `work` must not throw. The destructor waits until all of it is done. Throws if there is no
  // thread and none can be started.
  void post(std::function<void()> work);

 private:
  void run(const std::stop_token& stop);

  size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> waiting_;
  size_t idle_threads_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace fabricbench
