#include "kernels/load_test/openai.h"

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text.h"

namespace fabricbench {
namespace {

constexpr size_t kLongestEventBytes = 1 << 20;
constexpr auto kPromptWords = std::to_array<const char*>(
    {"the",   "river", "stone",  "light", "under", "green", "house",   "wind",
     "small", "road",  "over",   "night", "water", "old",   "field",   "and",
     "bird",  "cold",  "window", "long",  "tree",  "with",  "morning", "red",
     "city",  "near",  "hill",   "warm",  "door",  "sea",   "from",    "paper"});

// The ways in which servers say that the model finished, or used up its tokens. Any other
// finish_reason, such as abort, error or content_filter, means that the reply was broken off.
constexpr auto kGoodEndings = std::to_array<std::string_view>(
    {"stop", "length", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence",
     "end_turn", "max_tokens", "model_length"});
constexpr size_t kLongestEndingBytes = 40;
constexpr const char* kReportedError = "the stream reported an error";

// Empty while the reply goes on. Some servers give an object in place of a word.
std::string ending_of(const nlohmann::json& choice) {
  const auto reason = choice.find("finish_reason");
  if (reason == choice.end() || reason->is_null()) {
    return "";
  }
  const nlohmann::json& word = reason->contains("type") ? reason->at("type") : *reason;
  return word.is_string() ? to_lower(word.get<std::string>()) : word.dump();
}

bool reports_error(const nlohmann::json& event) {
  return (event.contains("error") && !event["error"].is_null()) ||
         (event.contains("object") && event["object"] == "error");
}

std::int64_t draw_length(double mean, double spread, std::mt19937_64& random) {
  const double variance = std::log1p(spread * spread);
  const double length =
      mean * std::exp((std::sqrt(variance) * std::normal_distribution()(random)) - (variance / 2));
  return std::llround(std::clamp(length, 1.0, 8 * mean));
}

}  // namespace

std::string completion_request(const pb::LoadTarget& target, const Lengths& lengths,
                               std::mt19937_64& random) {
  std::string prompt;
  for (std::int64_t left = draw_length(lengths.mean_prompt, lengths.spread, random); left > 0;
       --left) {
    if (!prompt.empty()) {
      prompt += ' ';
    }
    prompt += kPromptWords.at(random() % kPromptWords.size());
  }
  nlohmann::json request = {
      {"model", target.model()},
      {"max_tokens", draw_length(lengths.mean_output, lengths.spread, random)},
      {"stream", true},
      {"stream_options", {{"include_usage", true}}}};
  if (target.api() == "chat") {
    request["messages"][0] = {{"role", "user"}, {"content", prompt}};
  } else {
    request["prompt"] = prompt;
  }
  if (!target.body().empty()) {
    request.merge_patch(nlohmann::json::parse(target.body()));
  }
  return request.dump();
}

size_t TokenStream::feed(std::string_view bytes) {
  const std::uint64_t before = events_;
  for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    line_ += bytes.substr(0, end);
    if (line_.starts_with("data:")) {
      read_event(std::string_view(line_).substr(5));
    } else if (line_.starts_with("error:") ||
               (line_.starts_with("event:") && trim(line_.substr(6)) == "error")) {
      problem_ = kReportedError;
    }
    line_.clear();
    bytes.remove_prefix(end + 1);
  }
  line_ += bytes;
  if (line_.size() > kLongestEventBytes) {
    problem_ = "an event is too long";
    line_.clear();
  }
  return events_ - before;
}

void TokenStream::read_event(std::string_view data) {
  using Pointer = nlohmann::json::json_pointer;
  if (absl::StripAsciiWhitespace(std::string(data)) == "[DONE]") {
    ended_ = true;
    return;
  }
  const auto event = nlohmann::json::parse(data, nullptr, false);
  if (!event.is_object() || reports_error(event)) {
    problem_ = event.is_object() ? kReportedError : "an event is not JSON";
    return;
  }
  const auto has_text = [&](const Pointer& place) {
    return event.contains(place) && event[place].is_string() &&
           !event[place].get_ref<const std::string&>().empty();
  };
  static const std::array texts = {Pointer("/choices/0/text"), Pointer("/choices/0/delta/content"),
                                   Pointer("/choices/0/delta/reasoning_content"),
                                   Pointer("/choices/0/delta/reasoning")};
  static const Pointer usage("/usage/completion_tokens");
  if (std::ranges::any_of(texts, has_text)) {
    ++events_;
  }
  if (const auto choices = event.find("choices"); choices != event.end()) {
    for (const nlohmann::json& choice : *choices) {
      read_ending(ending_of(choice));
    }
  }
  if (event.contains(usage) && event[usage].is_number_unsigned()) {
    counted_tokens_ = event[usage].get<std::uint64_t>();
  }
}

void TokenStream::read_ending(const std::string& ending) {
  if (ending.empty()) {
    return;
  }
  ended_ = true;
  if (std::ranges::count(kGoodEndings, ending) == 0) {
    problem_ = "the stream ended in " + printable(ending.substr(0, kLongestEndingBytes));
  }
}

std::optional<std::string> TokenStream::problem() const {
  if (problem_ || (ended_ && events_ > 0)) {
    return problem_;
  }
  return events_ == 0 ? "the reply streamed no token" : "the stream was cut off";
}

}  // namespace fabricbench
