#include "common/json.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

namespace fabricbench {
namespace {

using Json = nlohmann::ordered_json;
using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;

Json message_json(const Message& message);

std::vector<const Field*> printed_fields(const Message& message) {
  std::vector<const Field*> fields;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    if (!field->has_presence() || message.GetReflection()->HasField(message, field)) {
      fields.push_back(field);
    }
  }
  return fields;
}

Json value_json(const pb::Value& value) {
  switch (value.kind_case()) {
    case pb::Value::kInteger:
      return value.integer();
    case pb::Value::kNumber:
      return value.number();
    case pb::Value::kFlag:
      return value.flag();
    default:
      return value.text();
  }
}

// Element `i` of a repeated field, or the only value of another.
Json element_json(const Message& owner, const Field* field, int i) {
  const auto& get = *owner.GetReflection();
  const bool one = !field->is_repeated();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return one ? get.GetInt32(owner, field) : get.GetRepeatedInt32(owner, field, i);
    case Field::CPPTYPE_INT64:
      return one ? get.GetInt64(owner, field) : get.GetRepeatedInt64(owner, field, i);
    case Field::CPPTYPE_UINT32:
      return one ? get.GetUInt32(owner, field) : get.GetRepeatedUInt32(owner, field, i);
    case Field::CPPTYPE_UINT64:
      return one ? get.GetUInt64(owner, field) : get.GetRepeatedUInt64(owner, field, i);
    case Field::CPPTYPE_DOUBLE:
      return one ? get.GetDouble(owner, field) : get.GetRepeatedDouble(owner, field, i);
    case Field::CPPTYPE_FLOAT:
      return one ? get.GetFloat(owner, field) : get.GetRepeatedFloat(owner, field, i);
    case Field::CPPTYPE_BOOL:
      return one ? get.GetBool(owner, field) : get.GetRepeatedBool(owner, field, i);
    case Field::CPPTYPE_STRING:
      return one ? get.GetString(owner, field) : get.GetRepeatedString(owner, field, i);
    case Field::CPPTYPE_ENUM:
      return enum_name(*field->enum_type(), one ? get.GetEnumValue(owner, field)
                                                : get.GetRepeatedEnumValue(owner, field, i));
    case Field::CPPTYPE_MESSAGE:
      break;
  }
  return message_json(one ? get.GetMessage(owner, field) : get.GetRepeatedMessage(owner, field, i));
}

Json field_json(const Message& owner, const Field* field) {
  if (!field->is_repeated()) {
    return element_json(owner, field, 0);
  }
  const int size = owner.GetReflection()->FieldSize(owner, field);
  if (field->is_map()) {
    std::map<std::string, Json> by_key;
    for (int i = 0; i < size; ++i) {
      const Message& entry = owner.GetReflection()->GetRepeatedMessage(owner, field, i);
      by_key[entry.GetReflection()->GetString(entry, field->message_type()->map_key())] =
          element_json(entry, field->message_type()->map_value(), 0);
    }
    return by_key;
  }
  Json array = Json::array();
  for (int i = 0; i < size; ++i) {
    array.push_back(element_json(owner, field, i));
  }
  return array;
}

Json message_json(const Message& message) {
  if (const auto* value = dynamic_cast<const pb::Value*>(&message)) {
    return value_json(*value);
  }
  Json object = Json::object();
  for (const Field* field : printed_fields(message)) {
    object[field->name()] = field_json(message, field);
  }
  return object;
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const Message& message) {
  // The elements of a top-level list are converted one by one. A large run's tree would take
  // several times the memory of its text.
  const auto indented = [](const Json& json, const char* newline) {
    return absl::StrReplaceAll(dump(json, 2), {{"\n", newline}});
  };
  std::string text = "{";
  for (const Field* field : printed_fields(message)) {
    text += fmt::format("{}\n  \"{}\": ", text.size() > 1 ? "," : "", field->name());
    const int size = field->is_repeated() && !field->is_map()
                         ? message.GetReflection()->FieldSize(message, field)
                         : 0;
    for (int i = 0; i < size; ++i) {
      text +=
          (i == 0 ? "[\n    " : ",\n    ") + indented(element_json(message, field, i), "\n    ");
    }
    text += size > 0 ? "\n  ]" : indented(field_json(message, field), "\n  ");
  }
  return text + "\n}\n";
}

std::string params_to_json(const Params& params) {
  std::map<std::string, Json> by_key;
  for (const auto& [key, value] : params) {
    by_key[key] = value_json(value);
  }
  return dump(by_key, -1);
}

std::string metrics_to_json(const Metrics& metrics) { return dump(sorted(metrics), -1); }

Params params_from_json(const std::string& text) {
  Params params;
  const Json object = Json::parse(text);
  for (const auto& [key, value] : object.items()) {
    if (value.is_number_integer()) {
      params[key].set_integer(value.get<std::int64_t>());
    } else if (value.is_number()) {
      params[key].set_number(value.get<double>());
    } else if (value.is_boolean()) {
      params[key].set_flag(value.get<bool>());
    } else {
      params[key].set_text(value.get<std::string>());
    }
  }
  return params;
}

Metrics metrics_from_json(const std::string& text) {
  Metrics metrics;
  const Json object = Json::parse(text);
  for (const auto& [key, value] : object.items()) {
    // JSON spells an infinite or undefined number null; neither is a measurement.
    if (!value.is_null()) {
      metrics[key] = value.get<double>();
    }
  }
  return metrics;
}

}  // namespace fabricbench
