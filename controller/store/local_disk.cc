#include "controller/store/local_disk.h"

#include <sys/vfs.h>

#include <map>

#include "common/error.h"

namespace fabricbench {

void require_local_disk(const fs::path& store) {
  static const std::map<std::uint32_t, std::string> names_by_magic = {
      {0x6969, "NFS"},        {0x517b, "SMB"},      {0xfe534d42, "SMB"},    {0xff534d42, "CIFS"},
      {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"}, {0x00c36400, "CephFS"}, {0x19830326, "BeeGFS"},
      {0x18031977, "WekaFS"}, {0x5346414f, "AFS"}};
  std::error_code ignored;
  struct statfs system = {};
  if (::statfs(fs::weakly_canonical(fs::absolute(store), ignored).parent_path().c_str(), &system) !=
      0) {
    return;
  }
  if (const auto found = names_by_magic.find(static_cast<std::uint32_t>(system.f_type));
      found != names_by_magic.end()) {
    fail(ErrorKind::bad_input,
         "the store {} is on {}, where SQLite is not safe; name one on a local disk, such as --db "
         "/var/tmp/results.db",
         store.string(), found->second);
  }
}

}  // namespace fabricbench
