#include "agent/disturbances/cpu_meter.h"

#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/names.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

constexpr int kProcessScanTries = 4;
// Bounds a walk over parents that were not all read at the same moment.
constexpr int kDeepestProcessTree = 64;
constexpr std::uint64_t kHighestCpuNumber = 65535;

double number_at(const std::vector<std::string>& fields, size_t index) {
  return index < fields.size() ? to_finite_number(fields[index]).value_or(0) : 0;
}

double seconds_of_ticks(double ticks) {
  return ticks / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

std::vector<std::string> lines_in(const fs::path& file) {
  return split(read_attribute(file).value_or(""), "\n");
}

// From a line such as "Cpus_allowed_list: 0-3,8".
std::set<std::uint64_t> read_allowed_cpus(const fs::path& status) {
  std::set<std::uint64_t> cpus;
  for (const std::string& line : lines_in(status)) {
    if (!line.starts_with("Cpus_allowed_list:")) {
      continue;
    }
    for (const std::string& range : split(split(line, ":").back(), ",")) {
      const auto ends = split(range, "-");
      const auto last = std::min(to_count(ends.back()).value_or(0), kHighestCpuNumber);
      for (auto cpu = to_count(ends.front()).value_or(last + 1); cpu <= last; ++cpu) {
        cpus.insert(cpu);
      }
    }
  }
  return cpus;
}

double throttled_s_of(const fs::path& cgroup) {
  for (const std::string& line : lines_in(cgroup / "cpu.stat")) {
    // The names of cgroup versions 2 and 1.
    if (line.starts_with("throttled_usec ")) {
      return number_at(words(line), 1) / 1e6;
    }
    if (line.starts_with("throttled_time ")) {
      return number_at(words(line), 1) / 1e9;
    }
  }
  return 0;
}

// The limit may be on the agent's cgroup or on any above it.
double read_throttled_s(const fs::path& host_root) {
  double throttled_s = 0;
  for (const std::string& line : lines_in(host_root / "proc/self/cgroup")) {
    // "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
    const auto fields = split(line, ":");
    if (fields.size() < 3 ||
        (!fields[1].empty() && std::ranges::count(split(fields[1], ","), "cpu") == 0)) {
      continue;
    }
    fs::path cgroup = host_root / "sys/fs/cgroup" / fields[1];
    throttled_s += throttled_s_of(cgroup);
    for (const fs::path& name : fs::path(line.substr(line.find('/') + 1))) {
      cgroup /= name;
      throttled_s += throttled_s_of(cgroup);
    }
  }
  return throttled_s;
}

struct ProcessTime {
  // The kernel keeps 15 characters of it.
  std::string name;
  std::string parent;
  // Its own, and that of the children which it has waited for.
  double used_s = 0;
};

std::optional<ProcessTime> read_process(const fs::path& folder) {
  // "PID (NAME) STATE PARENT ...", where the name may hold anything.
  const std::string text = read_attribute(folder / "stat").value_or("");
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open == std::string::npos || close == std::string::npos) {
    return std::nullopt;
  }
  const auto fields = words(text.substr(close + 1));
  constexpr size_t kUserTime = 11;
  if (fields.size() < kUserTime + 4) {
    return std::nullopt;
  }
  ProcessTime process{.name = text.substr(open + 1, close - open - 1), .parent = fields[1]};
  for (size_t field = kUserTime; field < kUserTime + 4; ++field) {
    process.used_s += seconds_of_ticks(number_at(fields, field));
  }
  return process;
}

struct Lineage {
  // The furthest ancestor that is a program of fabricbench; empty if there is none.
  std::string founder;
  bool is_own = false;
};

Lineage lineage_of(std::string pid, const std::map<std::string, ProcessTime>& processes,
                   const std::string& own_pid) {
  Lineage lineage;
  for (int depth = 0; depth < kDeepestProcessTree && processes.contains(pid); ++depth) {
    const ProcessTime& process = processes.at(pid);
    lineage.is_own |= pid == own_pid;
    if (pid == own_pid || process.name.starts_with("fabricbench")) {
      lineage.founder = pid;
    }
    pid = process.parent;
  }
  return lineage;
}

void read_thread_waits(const fs::path& process, std::map<std::string, double>& wait_s_by_thread) {
  for (const std::string& thread : list_directory(process / "task")) {
    // Nanoseconds on a CPU, and waiting for one. A kernel that does not count them gives zeros.
    const auto fields = words(read_attribute(process / "task" / thread / "schedstat").value_or(""));
    if (number_at(fields, 0) > 0) {
      wait_s_by_thread[thread] = number_at(fields, 1) / 1e9;
    }
  }
}

}  // namespace

CpuMeter::CpuMeter(fs::path host_root)
    : host_root_(std::move(host_root)),
      allowed_cpus_(read_allowed_cpus(host_root_ / "proc/self/status")) {
  // In a container, the host's /proc knows the agent by another number than getpid() gives.
  std::error_code ignored;
  own_pid_ = fs::read_symlink(host_root_ / "proc/self", ignored).string();
  last_ = read_totals();
}

bool CpuMeter::read_processes(Totals& totals) {
  const fs::path proc = host_root_ / "proc";
  std::map<std::string, ProcessTime> processes;
  bool complete = true;
  for (const std::string& pid : list_directory(proc)) {
    if (!to_count(pid) || strangers_.contains(pid)) {
      continue;
    }
    if (auto process = read_process(proc / pid)) {
      processes.emplace(pid, std::move(*process));
    } else {
      strangers_.insert(pid);
      complete = false;
    }
  }
  for (const auto& [pid, process] : processes) {
    const Lineage lineage = lineage_of(pid, processes, own_pid_);
    if (lineage.founder.empty()) {
      // Its parent may have just ended.
      if (complete) {
        strangers_.insert(pid);
      }
      continue;
    }
    totals.family_s[lineage.founder] += process.used_s;
    if (lineage.is_own) {
      totals.own_s += process.used_s;
    }
    if (process.name.starts_with("fabricbench-wor")) {
      ++totals.workers;
    }
    if (lineage.is_own && pid != own_pid_) {
      read_thread_waits(proc / pid, totals.wait_s_by_thread);
    }
  }
  return complete;
}

std::optional<CpuMeter::Totals> CpuMeter::read_totals() {
  Totals totals;
  for (int tries = 1; !read_processes(totals) && tries < kProcessScanTries; ++tries) {
    totals = {};
  }
  for (const std::string& line : lines_in(host_root_ / "proc/stat")) {
    if (!line.starts_with("cpu")) {
      break;
    }
    // "cpu3 USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL". Interrupts are left out, since the
    // benchmark's own packets cause them.
    const auto fields = words(line);
    const auto cpu = to_count(fields.front().substr(3));
    const double busy_s =
        seconds_of_ticks(number_at(fields, 1) + number_at(fields, 2) + number_at(fields, 3));
    if (!cpu) {
      totals.host_busy_s = busy_s;
    } else if (allowed_cpus_.empty() || allowed_cpus_.contains(*cpu)) {
      totals.busy_s += busy_s;
      totals.stolen_s += seconds_of_ticks(number_at(fields, 8));
      ++totals.cpus;
    }
  }
  totals.throttled_s = read_throttled_s(host_root_);
  return totals.cpus > 0 ? std::optional(std::move(totals)) : std::nullopt;
}

std::optional<CpuUse> CpuMeter::take() {
  const std::optional<Totals> before = std::exchange(last_, read_totals());
  if (!before || !last_) {
    return std::nullopt;
  }
  const Totals& now = *last_;
  CpuUse use{.own_s = now.own_s - before->own_s,
             .stolen_s = now.stolen_s - before->stolen_s,
             .throttled_s = now.throttled_s - before->throttled_s,
             .cpus = now.cpus,
             .workers = std::max(now.workers, before->workers)};
  use.others_s = now.busy_s - before->busy_s - use.own_s;
  // Other agents' workers may have run on any CPU, so they are taken from the whole host's time.
  use.foreign_s = now.host_busy_s - before->host_busy_s;
  for (const auto& [founder, used_s] : now.family_s) {
    use.foreign_s -= used_s - lookup(before->family_s, founder).value_or(0);
  }
  for (const auto& [thread, wait_s] : now.wait_s_by_thread) {
    const double rise_s = wait_s - lookup(before->wait_s_by_thread, thread).value_or(0);
    use.longest_wait_s = std::max(use.longest_wait_s.value_or(0), rise_s);
  }
  return use;
}

}  // namespace fabricbench
