#include "controller/schedule/write_retries.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/error.h"

namespace fabricbench {
namespace {

constexpr double kStoreRetryS = 1;

}  // namespace

bool WriteRetries::try_to(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    next_try_at_ = time_.now() + from_seconds(kStoreRetryS);
    if (std::exchange(problem_, error.what()) != error.what()) {
      spdlog::error("{}; results are kept until it can be written", error.what());
    }
    return false;
  }
}

void WriteRetries::note_caught_up() {
  if (!std::exchange(problem_, "").empty()) {
    spdlog::info("the store can be written again");
  }
}

}  // namespace fabricbench
