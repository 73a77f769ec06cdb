// Where the host's CPU time goes, from /proc and the cgroup files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/files.h"

namespace fabricbench {

// CPU time over a stretch of a task, on the CPUs that the agent may use.
struct CpuUse {
  // Of the agent and all that it has started.
  double own_s = 0;
  // Of every other process.
  double others_s = 0;
  // What the whole host spent on anything but fabricbench, which leaves out other agents' workers.
  double foreign_s = 0;
  // What the hypervisor withheld while a CPU had work to do.
  double stolen_s = 0;
  // For how long a cgroup's CPU limit held the agent's processes back.
  double throttled_s = 0;
  // The longest that one thread of a worker was ready to run and had no CPU. Absent where the
  // kernel does not count this, or the workers have gone.
  std::optional<double> longest_wait_s;
  int cpus = 0;
  // Of all agents on this host.
  int workers = 0;
};

class CpuMeter {
 public:
  explicit CpuMeter(fs::path host_root);

  // The use since the last call, or since construction. Nothing if /proc cannot be read. The kernel
  // counts in hundredths of a second, so a short stretch may come out negative; sums are right.
  std::optional<CpuUse> take();

 private:
  struct Totals {
    double host_busy_s = 0;
    // These three cover only the CPUs that the agent may use.
    double busy_s = 0;
    double stolen_s = 0;
    int cpus = 0;
    double throttled_s = 0;
    double own_s = 0;
    // Each program of fabricbench that another one did not start, with all of its descendants.
    std::map<std::string, double> family_s;
    std::map<std::string, double> wait_s_by_thread;
    int workers = 0;
  };

  std::optional<Totals> read_totals();
  // False if a process ended meanwhile, so that its time may be in no figure.
  bool read_processes(Totals& totals);

  fs::path host_root_;
  std::string own_pid_;
  // Empty: all.
  std::set<std::uint64_t> allowed_cpus_;
  // A large node has thousands of processes that are not ours, and each is read only once.
  std::set<std::string> strangers_;
  std::optional<Totals> last_;
};

}  // namespace fabricbench
