#pragma once

#include <google/protobuf/message.h>

#include <compare>
#include <string>
#include <utility>

namespace fabricbench {

// Equal for equal messages, whatever the order of their maps. Another version of Protobuf may give
// other bytes, so they must never be stored as a key.
std::string canonical_bytes(const google::protobuf::Message& message);

// A message that can be compared, and be the key of a map. The order means nothing.
template <typename Message>
class Comparable {
 public:
  explicit Comparable(Message message)
      : message_(std::move(message)), key_(canonical_bytes(message_)) {}

  const Message& operator*() const { return message_; }
  const Message* operator->() const { return &message_; }
  const std::string& key() const { return key_; }

  bool operator==(const Comparable& other) const { return key_ == other.key_; }
  std::strong_ordering operator<=>(const Comparable& other) const { return key_ <=> other.key_; }

 private:
  Message message_;
  std::string key_;
};

}  // namespace fabricbench
