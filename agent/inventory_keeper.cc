#include "agent/inventory_keeper.h"

#include <google/protobuf/util/message_differencer.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "common/clock/clock.h"
#include "domain/backend.h"

namespace fabricbench {

InventoryKeeper::InventoryKeeper(const AgentOptions& options, Outbox& outbox,
                                 BetweenTasks between_tasks)
    : options_(options),
      outbox_(outbox),
      between_tasks_(std::move(between_tasks)),
      inventory_(take_inventory(options, *monitor_, probes_)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void InventoryKeeper::greet_with(pb::FromAgent hello) {
  const std::scoped_lock lock(mutex_);
  hello.mutable_hello()->set_retakes_inventory(true);
  *hello.mutable_hello()->mutable_node()->mutable_inventory() = inventory_;
  outbox_.open_with(std::move(hello));
}

void InventoryKeeper::retake(const std::string& request) {
  const std::scoped_lock lock(mutex_);
  request_ = request;
  busy_ = true;
  requested_.notify_one();
}

void InventoryKeeper::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (requested_.wait(lock, stop, [&] { return request_.has_value(); }) &&
         !stop.stop_requested()) {
    const std::string request = std::exchange(request_, std::nullopt).value_or("");
    lock.unlock();
    try {
      answer(request, stop);
    } catch (const std::exception& error) {
      // With no answer, the run says that it has the earlier inventory.
      spdlog::error("cannot take the inventory again: {}", error.what());
    }
    lock.lock();
    busy_ = request_.has_value();
  }
}

void InventoryKeeper::answer(const std::string& request, const std::stop_token& stop) {
  // The driver may have come up since the agent did.
  std::unique_ptr<GpuMonitor> reopened;
  if (!monitor_->limitation().empty() && !runs_on_host(options_.backend)) {
    reopened = open_gpu_monitor();
  }
  const pb::Inventory fresh =
      retake_inventory(options_, reopened ? *reopened : *monitor_, probes_, inventory_, stop);
  pb::FromAgent message;
  message.set_attempt(request);
  if (google::protobuf::util::MessageDifferencer::Equals(fresh, inventory_)) {
    message.mutable_inventory();
    outbox_.send(std::move(message));
    return;
  }
  *message.mutable_inventory() = fresh;
  const auto adopt = [&] {
    const std::scoped_lock lock(mutex_);
    inventory_ = fresh;
    if (reopened) {
      monitor_ = std::move(reopened);
    }
    outbox_.send(message);
  };
  // The last run's task may still be on its way out.
  while (!stop.stop_requested() && !between_tasks_(adopt)) {
    sleep_for(std::chrono::milliseconds(5), stop);
  }
}

}  // namespace fabricbench
