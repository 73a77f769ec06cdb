#include "domain/job/models.h"

namespace fabricbench {

const std::map<std::string, std::string>& built_in_models() {
  static const std::map<std::string, std::string> models = {
#include "models.inc"
  };
  return models;
}

}  // namespace fabricbench
