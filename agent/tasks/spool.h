#pragma once

#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/names.h"
#include "common/units.h"
#include "proto/agent_stream.pb.h"

namespace fabricbench {

// Reports that the controller has not acknowledged. They outlast the process, unless the disk is
// full. Safe to share between threads.
class Spool {
 public:
  static constexpr size_t kMaxReports = 256;
  static constexpr size_t kMaxBytes = 64 * kMiB;
  // A larger report loses its raw samples.
  static constexpr size_t kMaxReportBytes = 32 * kMiB;

  // Takes over what an earlier agent left. Its interim reports become final.
  explicit Spool(fs::path directory);

  // A report or an interim one, in place of any of the same attempt. The oldest make room for it.
  // Returns it as it is to be sent.
  pb::FromAgent put(pb::FromAgent message);
  void remove(const std::string& attempt);
  // Oldest first.
  std::vector<pb::FromAgent> reports() const;
  bool is_empty() const;

 private:
  struct Entry {
    std::string attempt;
    std::string bytes;
  };

  fs::path file_of(const std::string& attempt) const;
  void erase(const std::string& attempt);

  fs::path directory_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  size_t total_bytes_ = 0;
};

}  // namespace fabricbench
