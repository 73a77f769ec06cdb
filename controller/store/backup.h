// Copies of a store that is in use. One that is interrupted, even by SIGKILL, leaves nothing.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace fabricbench {

// Gives `take` the bytes of a checked copy of the store as of one moment, in pieces, until it
// returns false. The copy keeps the store's format, and needs room in `scratch_directory`, which is
// freed as the pieces are taken.
void read_backup(const fs::path& store, const fs::path& scratch_directory,
                 const std::function<bool(std::string_view)>& take);

// A file that gets its name only once it is whole. Until then it has none; or, where the file
// system cannot do that, it is PATH.partial, which the next try replaces.
class BackupFile {
 public:
  // Throws bad_input if the path exists.
  explicit BackupFile(fs::path path);
  BackupFile(const BackupFile&) = delete;
  BackupFile& operator=(const BackupFile&) = delete;
  ~BackupFile();

  void append(std::string_view bytes) const { write_all(file_, bytes, path_); }
  void finish();

 private:
  fs::path path_;
  FileDescriptor file_;
  // Empty while the file has no name, and once it has its own.
  fs::path partial_path_;
};

// The hidden folders in which interrupted backups of older releases left their copies.
std::vector<fs::path> abandoned_backups(const fs::path& directory);

}  // namespace fabricbench
