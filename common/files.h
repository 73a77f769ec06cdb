#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fabricbench {

namespace fs = std::filesystem;

// Owns a descriptor. A negative one is none.
class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor = -1) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

struct Pipe {
  FileDescriptor read_end;
  FileDescriptor write_end;
};

// No child inherits either end unasked. Throws failed.
Pipe make_pipe();

// A new directory that only this user can enter, removed with all it holds.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const fs::path& parent, const std::string& prefix = "fabricbench-");
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

// A temporary directory whose path is short enough to hold Unix sockets.
fs::path socket_directory_root();

// Throws bad_input, naming the file, if it cannot be read or is larger than `max_bytes`.
std::string read_file(const fs::path& path, size_t max_bytes);
// A small file such as a sysfs attribute, trimmed; nothing if it cannot be read.
std::optional<std::string> read_attribute(const fs::path& path);
// Puts the bytes in place of the file all at once, or leaves it as it was. Throws unavailable.
void replace_file(const fs::path& path, std::string_view bytes, fs::perms permissions);
// Throws unavailable, naming `path`.
void write_all(const FileDescriptor& file, std::string_view bytes, const fs::path& path);
// The names in a directory, in natural order; none if it cannot be read.
std::vector<std::string> list_directory(const fs::path& path);

// Nothing if unset or empty.
std::optional<std::string> environment_variable(const char* name);
// The login name of the user that this process runs as, or else the number.
std::string user_name();

}  // namespace fabricbench
