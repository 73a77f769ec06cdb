#include "cli/session/progress_display.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "common/files.h"
#include "common/text.h"

namespace fabricbench {
namespace {

constexpr const char* kClearLine = "\r\033[K";
constexpr size_t kBarCells = 16;

size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : live_(::isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb") {
  if (live_) {
    ticker_ = std::jthread([this](const std::stop_token& stop) {
      while (sleep_for(std::chrono::milliseconds(250), stop)) {
        const std::scoped_lock lock(mutex_);
        draw();
      }
    });
  }
}

ProgressDisplay::~ProgressDisplay() {
  ticker_ = {};
  if (live_) {
    std::cerr << kClearLine;
  }
}

void ProgressDisplay::update(const pb::RunProgress& progress) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& event : progress.events()) {
    std::cerr << (live_ ? kClearLine : "") + printable(event) + "\n";
  }
  if (!live_ && progress.waiting() && progress.activity() != latest_.activity()) {
    std::cerr << printable(progress.activity()) + "\n";
  }
  latest_ = progress;
  if (live_) {
    draw();
  }
}

void ProgressDisplay::draw() const {
  const auto filled =
      static_cast<size_t>(std::clamp(latest_.fraction_done(), 0.0, 1.0) * kBarCells);
  const std::string line = fmt::format("[{:<{}}] {:3.0f}s {}", std::string(filled, '#'), kBarCells,
                                       seconds_since(start_), printable(latest_.activity()));
  std::cerr << kClearLine + line.substr(0, terminal_columns() - 1);
}

}  // namespace fabricbench
