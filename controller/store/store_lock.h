#pragma once

#include <optional>
#include <string>

#include "common/files.h"

namespace fabricbench {

// Makes a process the store's one writer, until it ends in whatever way. The lock is a file beside
// the store, which also says where the holder listens.
class StoreLock {
 public:
  // Throws unavailable if another process holds it.
  explicit StoreLock(const fs::path& store);
  void announce(const std::string& address) const;

 private:
  FileDescriptor file_;
};

// The address announced by the process that holds the store's lock; nothing if none does.
std::optional<std::string> store_holder(const fs::path& store);

}  // namespace fabricbench
