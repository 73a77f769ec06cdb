#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "common/files.h"

namespace fabricbench {

// Sets a variable of this process's environment until it goes out of scope.
// NOLINTBEGIN(concurrency-mt-unsafe): set before the test starts a thread, and restored after.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value)
      : name_(name), former_(environment_variable(name)) {
    ::setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    if (former_) {
      ::setenv(name_, former_->c_str(), 1);
    } else {
      ::unsetenv(name_);
    }
  }

 private:
  const char* name_;
  std::optional<std::string> former_;
};
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace fabricbench
