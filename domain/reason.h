#pragma once

#include <string>

#include "common/names.h"

namespace fabricbench {

// Why a rank, task or run did not end well. Logic reads the code. The text is for people, and may
// be reworded at any time.
struct Reason {
  pb::ReasonCode code = pb::REASON_CODE_UNSPECIFIED;
  std::string text;
};

// These work on a Rank, a Task and an Abort.
template <typename Message>
Reason reason_of(const Message& message) {
  return {.code = message.reason_code(), .text = message.reason()};
}

template <typename Message>
void set_reason(const Reason& reason, Message& message) {
  message.set_reason(reason.text);
  if (reason.code == pb::REASON_CODE_UNSPECIFIED) {
    message.clear_reason_code();
  } else {
    message.set_reason_code(reason.code);
  }
}

}  // namespace fabricbench
