#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "common/names.h"

namespace fabricbench {

using Metrics = google::protobuf::Map<std::string, double>;

// A message as scripts read it. Unlike Protobuf's own mapping, 64-bit integers are numbers, enums
// are name_of() them, a Value is a bare scalar, and keys have a fixed order. An absent optional
// field is left out; every other field is present.
std::string to_json(const google::protobuf::Message& message);

// The compact objects that the store keeps.
std::string params_to_json(const google::protobuf::Map<std::string, pb::Value>& params);
std::string metrics_to_json(const Metrics& metrics);
// The same for any message, on one line.
std::string to_compact_json(const google::protobuf::Message& message);

}  // namespace fabricbench
