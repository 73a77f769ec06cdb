#include "common/clock/time_source.h"

namespace fabricbench {
namespace {

class RealTime final : public TimeSource {
 public:
  Clock::time_point now() const override { return Clock::now(); }
  std::int64_t unix_ms() const override { return now_unix_ms(); }

 private:
  void sleep(Clock::duration duration, const std::stop_token& stop) override {
    fabricbench::sleep_for(duration, stop);
  }
};

}  // namespace

TimeSource& real_time() {
  static RealTime time;
  return time;
}

}  // namespace fabricbench
