#include "controller/service/streams.h"

#include <spdlog/spdlog.h>

#include <system_error>

#include "common/rpc/rpc.h"

namespace fabricbench {

grpc::Status status_of(const std::function<void()>& work) {
  try {
    work();
    return grpc::Status::OK;
  } catch (const Error& error) {
    return to_status(error);
  } catch (const std::exception& error) {
    return to_status(Error(ErrorKind::failed, error.what()));
  }
}

void StreamThreads::post(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.size() >= idle_threads_ && threads_.size() < most_threads_) {
    try {
      threads_.emplace_back([this](const std::stop_token& stop) { run(stop); });
    } catch (const std::system_error& error) {
      if (threads_.empty()) {
        throw;
      }
      spdlog::warn("a reply waits its turn, since no thread can be started: {}", error.what());
    }
  }
  waiting_.push_back(std::move(work));
  posted_.notify_one();
}

void StreamThreads::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_threads_;
    const bool has_work = posted_.wait(lock, stop, [&] { return !waiting_.empty(); });
    --idle_threads_;
    if (!has_work) {
      return;
    }
    const std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    work();
    lock.lock();
  }
}

}  // namespace fabricbench
