#pragma once

#include <string>

namespace fabricbench {

struct WebhookOptions {
  // Empty: none.
  std::string url;
  // json or slack.
  std::string format = "json";
};

struct QuarantineOptions {
  // kubernetes or slurm. Empty: none.
  std::string manager;
  // Of the nodes that the controller knows.
  double limit_percent = 5;
  bool dry_run = false;
};

}  // namespace fabricbench
