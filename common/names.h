#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/result.pb.h"

namespace fabricbench {

namespace pb = v1;

// What users see for an enum value: TASK_STATUS_OK is "ok".
std::string enum_name(const google::protobuf::EnumDescriptor& type, int number);
// All but "unspecified".
std::vector<std::string> enum_names(const google::protobuf::EnumDescriptor& type);
// Ignores case. Throws bad_input, which calls the value a `what`.
int enum_number(const google::protobuf::EnumDescriptor& type, const std::string& name,
                const std::string& what);

template <typename Enum>
std::string name_of(Enum value) {
  return enum_name(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

template <typename Enum>
Enum parse_enum(const std::string& name, const std::string& what) {
  return static_cast<Enum>(enum_number(*google::protobuf::GetEnumDescriptor<Enum>(), name, what));
}

template <typename Repeated>
auto to_vector(const Repeated& values) {
  return std::vector<typename Repeated::value_type>(values.begin(), values.end());
}

// A Protobuf map has no order of its own.
template <typename Key, typename Value>
std::map<Key, Value> sorted(const google::protobuf::Map<Key, Value>& map) {
  return {map.begin(), map.end()};
}

// The value under `key` in any kind of map.
template <typename Map, typename Key>
std::optional<typename Map::mapped_type> lookup(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace fabricbench
