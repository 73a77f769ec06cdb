#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

#include "common/files.h"

namespace fabricbench {

// The API server of the cluster that this pod runs in, reached with its service account.
class KubernetesApi {
 public:
  // Throws bad_input outside a pod.
  KubernetesApi();

  // Each throws unavailable, with the server's own words, or not_found.
  nlohmann::json get(const std::string& path) const { return call("GET", path, ""); }
  // A JSON merge patch, whose fields the server records as set by kFieldManager.
  void patch(const std::string& path, const nlohmann::json& changes) const;

  static constexpr const char* kFieldManager = "fabricbench";

 private:
  nlohmann::json call(const std::string& method, const std::string& path,
                      const std::string& body) const;

  std::string server_;
  fs::path account_directory_;
};

}  // namespace fabricbench
