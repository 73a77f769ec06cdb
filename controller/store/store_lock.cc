#include "controller/store/store_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"

namespace fabricbench {
namespace {

// Every path to one store gives the same lock.
fs::path lock_path(const fs::path& store) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(store, error);
  return (error ? store : resolved).string() + ".lock";
}

struct flock whole_file() {
  struct flock range = {};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  return range;
}

}  // namespace

StoreLock::StoreLock(const fs::path& store)
    : file_(::open(lock_path(store).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644)) {
  if (!file_) {
    fail(ErrorKind::bad_input, "cannot write beside the store {}: {}", store.string(),
         errno_text());
  }
  if (struct flock range = whole_file(); ::fcntl(file_.get(), F_OFD_SETLK, &range) != 0) {
    const std::string address = store_holder(store).value_or("");
    fail(ErrorKind::unavailable,
         "another fabricbench is using the store {}; wait for it, {}or name another --db",
         store.string(),
         address.empty() || address.starts_with("unix:")
             ? ""
             : "submit to it with --controller " + address + ", ");
  }
  announce("");
}

void StoreLock::announce(const std::string& address) const {
  if (::ftruncate(file_.get(), 0) != 0 ||
      ::pwrite(file_.get(), address.data(), address.size(), 0) < 0) {
    fail(ErrorKind::unavailable, "cannot write the store's lock file: {}", errno_text());
  }
}

std::optional<std::string> store_holder(const fs::path& store) {
  const FileDescriptor file(::open(lock_path(store).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock range = whole_file();
  if (!file || ::fcntl(file.get(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return read_attribute(lock_path(store));
}

}  // namespace fabricbench
