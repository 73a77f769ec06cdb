// Requests to an endpoint that speaks OpenAI's streaming API, and its replies.
#pragma once

#include <optional>
#include <random>
#include <string>

#include "common/names.h"
#include "proto/worker_pipe.pb.h"

namespace fabricbench {

// Lengths in tokens, log-normally distributed.
struct Lengths {
  double mean_prompt = 0;
  double mean_output = 0;
  // The standard deviation over the mean.
  double spread = 0;
};

// A prompt of random common words, each about one token, so that no prefix cache helps.
std::string completion_request(const pb::LoadTarget& target, const Lengths& lengths,
                               std::mt19937_64& random);

// Reads server-sent events as their bytes come.
class TokenStream {
 public:
  // Returns how many events with text the bytes have completed.
  size_t feed(std::string_view bytes);
  // As the server counted them, or else the events with text.
  std::uint64_t tokens() const { return counted_tokens_.value_or(events_); }
  // Why the reply is no success, once all of it has come.
  std::optional<std::string> problem() const;

 private:
  void read_event(std::string_view data);
  void read_ending(const std::string& ending);

  std::string line_;
  std::uint64_t events_ = 0;
  std::optional<std::uint64_t> counted_tokens_;
  bool ended_ = false;
  std::optional<std::string> problem_;
};

}  // namespace fabricbench
