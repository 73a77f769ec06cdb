// Preloaded, it makes every file system look like NFS.
#include <sys/vfs.h>

extern "C" int statfs(const char* /*path*/, struct statfs* system) noexcept {
  *system = {};
  system->f_type = 0x6969;
  return 0;
}
