#include "controller/store/format_2_text.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "common/text.h"

namespace fabricbench::format_2 {
namespace {

// By their numbers in FindingKind, from 1.
constexpr std::array<std::string_view, 9> kKindWords = {
    "gpu", "gpu_link", "nic", "node", "switch", "uplink", "rail", "path", "config"};

std::optional<std::string> between(std::string_view prefix, std::string_view text,
                                   std::string_view suffix) {
  if (text.size() < prefix.size() + suffix.size() || !text.starts_with(prefix) ||
      !text.ends_with(suffix)) {
    return std::nullopt;
  }
  return std::string(text.substr(prefix.size(), text.size() - prefix.size() - suffix.size()));
}

std::optional<std::uint32_t> as_count(const std::optional<std::string>& digits) {
  std::uint32_t count = 0;
  return digits && absl::SimpleAtoi(*digits, &count) ? std::optional(count) : std::nullopt;
}

std::string backend_text(pb::Backend backend) {
  // Those releases had these two.
  return backend == pb::BACKEND_CUDA ? "cuda" : "cpu";
}

std::string size_text(std::int64_t bytes) {
  constexpr std::array kSuffixes = {"", "K", "M", "G", "T"};
  size_t power = 0;
  while (bytes != 0 && bytes % 1024 == 0 && power + 1 < kSuffixes.size()) {
    bytes /= 1024;
    ++power;
  }
  return fmt::format("{}{}", bytes, kSuffixes.at(power));
}

std::string duration_text(double seconds) {
  if (seconds > 0 && seconds < 1) {
    return fmt::format("{:.3g}ms", std::min(999.0, seconds * 1e3));
  }
  return seconds < 60 ? fmt::format("{:.3g}s", seconds)
                      : absl::FormatDuration(absl::Seconds(std::llround(seconds)));
}

std::string param_text(const std::string& key, const pb::Value& value) {
  const auto size = between("", key, "_bytes");
  const auto duration = between("", key, "_s");
  const auto share = between("", key, "_percent");
  std::string text = value.text();
  if (value.has_integer()) {
    text = size ? size_text(value.integer()) : std::to_string(value.integer());
  } else if (value.has_number() && duration) {
    text = duration_text(value.number());
  } else if (value.has_number()) {
    text = fmt::format("{}{}", value.number(), share ? "%" : "");
  } else if (value.has_flag()) {
    text = fmt::format("{}", value.flag());
  }
  return size.value_or(duration.value_or(share.value_or(key))) + "=" + text;
}

std::string params_text(const Params& params) {
  std::vector<std::string> texts;
  for (const auto& [key, value] : params) {
    texts.push_back(param_text(key, value));
  }
  std::ranges::sort(texts);
  return absl::StrJoin(texts, " ");
}

}  // namespace

pb::PartIdentity parse_identity(std::string_view text, const std::string& part) {
  pb::PartIdentity identity;
  const auto* kind = std::ranges::find(kKindWords, between("", text, " " + part).value_or(""));
  if (kind != kKindWords.end()) {
    identity.mutable_named()->set_kind(static_cast<pb::FindingKind>(kind - kKindWords.begin() + 1));
    identity.mutable_named()->set_name(part);
  } else if (const auto model = between("fleet ", text, "")) {
    identity.set_fleet_model(*model);
  } else if (text.find(':') == std::string_view::npos) {
    identity.set_gpu_uuid(std::string(text));
  } else {
    // Of an RDMA port, both the name and the identity end in ":NUMBER".
    const std::string ending = part.substr(std::min(part.find(':'), part.size()));
    const auto number = as_count(between(":", ending, ""));
    const auto guid = between("", text, ending);
    identity.mutable_port()->set_address(std::string(text));
    if (number && guid) {
      identity.mutable_port()->set_address(*guid);
      identity.mutable_port()->set_number(*number);
    }
  }
  return identity;
}

std::optional<Check> parse_check(std::string_view text) {
  if (const auto device = between("the readings of ", text, "")) {
    return telemetry_check(*device);
  }
  if (const auto gpus = as_count(between("a count of ", text, " GPUs or more"))) {
    return gpu_count_check(*gpus);
  }
  if (const auto rails = as_count(between("a count of ", text, " rails or more"))) {
    return rail_count_check(*rails);
  }
  // "BENCHMARK METRIC of PART against its history"
  const std::vector<std::string> fields = absl::StrSplit(
      between("", text, " against its history").value_or(""), absl::MaxSplits(' ', 3));
  if (fields.size() == 4 && fields[2] == "of") {
    return drift_check(fields[3], fields[0], fields[1]);
  }
  return std::nullopt;
}

std::string check_text(const pb::Check& check) {
  if (check.kind() == pb::CHECK_KIND_PROBE) {
    const std::string probe = check.benchmark() + " rail " + std::to_string(check.rail());
    return check.under_load() ? probe + " under load" : probe;
  }
  std::string text = check.benchmark() + " with " + backend_text(check.backend());
  if (check.kind() == pb::CHECK_KIND_TASK) {
    return text;
  }
  text += " " + params_text(check.params()) + " on ";
  text += check.has_device() ? check.device() : "all ranks";
  if (check.has_peer_device()) {
    text += " to " + check.peer_device();
  }
  return check.kind() == pb::CHECK_KIND_OUTPUT ? "the output of " + text : text;
}

std::string setting_text(const pb::Setting& setting) {
  if (setting.has_probe_backend()) {
    return backend_text(setting.probe_backend());
  }
  std::string text = params_text(setting.params());
  if (setting.has_peer_device()) {
    text += " to " + setting.peer_device();
  }
  if (setting.has_ranks()) {
    text += " ranks=" + std::to_string(setting.ranks());
  }
  if (setting.has_algorithm()) {
    text += " algorithm=" + setting.algorithm();
  }
  return trim(text);
}

}  // namespace fabricbench::format_2
