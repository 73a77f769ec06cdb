// What the report's scripts draw.
#pragma once

#include <nlohmann/json.hpp>

#include "common/names.h"
#include "proto/result.pb.h"

namespace fabricbench {

using PageData = nlohmann::json;

PageData report_data(const pb::Run& run);
PageData node_data(const pb::Node& node);
// As --format json has it.
PageData page_data(const google::protobuf::Message& message);

}  // namespace fabricbench
