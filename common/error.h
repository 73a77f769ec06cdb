#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace fabricbench {

enum class ErrorKind : std::uint8_t {
  bad_input,    // The user must change what they asked for.
  not_found,    // As bad_input, for a run that does not exist.
  unavailable,  // The request is sound but cannot be served now.
  forbidden,    // The caller's certificate does not allow it.
  unsupported,  // This hardware or library cannot do it.
  hardware,     // A fault that software does not cause.
  failed,       // Anything else.
};

// The project's one exception. Its message is written for the user and names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

}  // namespace fabricbench
