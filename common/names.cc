#include "common/names.h"

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {

namespace {

int first_named(const google::protobuf::EnumDescriptor& type) {
  return type.value(0)->name().ends_with("_UNSPECIFIED") ? 1 : 0;
}

}  // namespace

std::string enum_name(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) {
    return "unknown";
  }
  // Every enum starts with PREFIX_UNSPECIFIED.
  const size_t prefix_length = type.value(0)->name().rfind('_') + 1;
  return to_lower(value->name().substr(prefix_length));
}

std::vector<std::string> enum_names(const google::protobuf::EnumDescriptor& type) {
  std::vector<std::string> names;
  for (int i = first_named(type); i < type.value_count(); ++i) {
    names.push_back(enum_name(type, type.value(i)->number()));
  }
  return names;
}

int enum_number(const google::protobuf::EnumDescriptor& type, const std::string& name,
                const std::string& what) {
  for (int i = first_named(type); i < type.value_count(); ++i) {
    if (enum_name(type, type.value(i)->number()) == to_lower(trim(name))) {
      return type.value(i)->number();
    }
  }
  throw Error(ErrorKind::bad_input, unknown_name(what, name, enum_names(type)));
}

}  // namespace fabricbench
