#include "common/files.h"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/error.h"
#include "common/host_list.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {

FileDescriptor::~FileDescriptor() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail(ErrorKind::failed, "cannot make a pipe: {}", errno_text());
  }
  return {.read_end = FileDescriptor(ends[0]), .write_end = FileDescriptor(ends[1])};
}

TemporaryDirectory::TemporaryDirectory(const fs::path& parent, const std::string& prefix) {
  std::string name = parent / (prefix + "XXXXXX");
  if (::mkdtemp(name.data()) == nullptr) {
    fail(ErrorKind::unavailable, "cannot make a directory in {}: {}", parent.string(),
         errno_text());
  }
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path socket_directory_root() {
  constexpr size_t kLongestRoot = 48;  // A socket's whole path must fit in 107 bytes.
  const auto chosen = environment_variable("TMPDIR");
  return chosen && chosen->size() <= kLongestRoot && chosen->starts_with('/') ? *chosen : "/tmp";
}

std::string read_file(const fs::path& path, size_t max_bytes) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  std::array<char, 16384> chunk{};
  while (file) {
    const ssize_t count = ::read(file.get(), chunk.data(), chunk.size());
    if (count == 0) {
      return contents;
    }
    if (count < 0 && errno != EINTR) {
      break;
    }
    contents.append(chunk.data(), std::max<ssize_t>(count, 0));
    if (contents.size() > max_bytes) {
      fail(ErrorKind::bad_input, "{} is larger than the limit of {}", path.string(),
           format_bytes(static_cast<double>(max_bytes)));
    }
  }
  fail(ErrorKind::bad_input, "cannot read {}: {}", path.string(), errno_text());
}

std::optional<std::string> read_attribute(const fs::path& path) {
  try {
    return printable(trim(read_file(path, kMiB)));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<std::string> list_directory(const fs::path& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names, NaturalOrder());
  return names;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): set only at start-up.
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

void write_all(const FileDescriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) {
      fail(ErrorKind::unavailable, "cannot write {}: {}", path.string(), errno_text());
    }
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void replace_file(const fs::path& path, std::string_view bytes, fs::perms permissions) {
  const fs::path draft = path.parent_path() / (".draft-" + random_hex(12));
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                   static_cast<mode_t>(permissions)));
  try {
    if (file) {
      write_all(file, bytes, path);
    }
    if (!file || ::rename(draft.c_str(), path.c_str()) != 0) {
      fail(ErrorKind::unavailable, "cannot write {}: {}", path.string(), errno_text());
    }
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
}

std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? printable(entry.pw_name) : fmt::format("uid {}", ::geteuid());
}

}  // namespace fabricbench
