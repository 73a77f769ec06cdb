#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "tools/import/raw_run.h"

namespace fabricbench {
namespace {

using Document = nlohmann::json;

constexpr size_t kDeepestJson = 32;

// Null if there is no such member.
const Document& member(const Document& object, const char* key) {
  static const Document nothing;
  return object.is_object() && object.contains(key) ? object[key] : nothing;
}

std::string text_of(const Document& value) {
  return value.is_string() ? trim(printable(value.get<std::string>())) : "";
}

// Some numbers are written as padded strings.
std::optional<double> number_of(const Document& value) {
  return value.is_number() ? value.get<double>() : to_finite_number(text_of(value));
}

std::optional<std::uint64_t> whole_of(const Document& value) {
  const auto number = number_of(value);
  return number ? std::optional(static_cast<std::uint64_t>(std::clamp(*number, 0.0, 1e18)))
                : std::nullopt;
}

// Keeps what it has read when the text breaks off, since a run that dies leaves its file open. The
// environment, with its secrets, is dropped as it is read.
class PartialReader : public nlohmann::json_sax<Document> {
 public:
  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(key_ == "env" ? "" : value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(Document::object()); }
  bool start_array(size_t /*size*/) override { return open(Document::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    key_ = name;
    return true;
  }
  // The library's message would quote the text, which may be part of the environment.
  bool parse_error(size_t byte, const std::string& /*token*/,
                   const Document::exception& /*error*/) override {
    broken_at_ = byte;
    return false;
  }

  const Document& document() const { return root_; }
  size_t broken_at() const { return broken_at_; }

 private:
  Document& next_place() {
    if (open_.empty()) {
      return root_;
    }
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }
  bool add(Document value) {
    next_place() = std::move(value);
    return true;
  }
  bool open(Document container) {
    open_.push_back(&(next_place() = std::move(container)));
    return open_.size() <= kDeepestJson;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  Document root_ = Document::object();
  std::vector<Document*> open_;
  std::string key_;
  size_t broken_at_ = 0;
};

RawRow read_json_row(const Document& entry) {
  RawRow row{.size_bytes = whole_of(member(entry, "size")).value_or(0),
             .count = whole_of(member(entry, "count")).value_or(0),
             .type = text_of(member(entry, "type")),
             .operation = text_of(member(entry, "redop"))};
  if (const auto root = number_of(member(entry, "root"))) {
    row.root = static_cast<std::int64_t>(std::clamp(*root, -1.0, 1e9));
  }
  for (const bool in_place : {false, true}) {
    const Document& half = member(entry, in_place ? "in_place" : "out_of_place");
    const auto time = number_of(member(half, half.contains("time") ? "time" : "cpu_time"));
    const auto algbw = number_of(member(half, "alg_bw"));
    const auto busbw = number_of(member(half, "bus_bw"));
    if (time && algbw && busbw) {
      row.results.push_back({.in_place = in_place,
                             .time_us = *time,
                             .algbw_gb_per_s = *algbw,
                             .busbw_gb_per_s = *busbw,
                             .wrong = whole_of(member(half, "nwrong"))});
    }
  }
  return row;
}

RawRun read_nccl_document(const Document& document) {
  RawRun run;
  const Document& arguments = member(document, "args");
  run.program = arguments.is_array() && !arguments.empty() ? text_of(arguments[0]) : "";
  if (const auto version = whole_of(member(document, "nccl_version"))) {
    run.versions["nccl"] = std::to_string(*version);
  }
  for (const Document& device : member(member(document, "config"), "devices")) {
    pb::LoggedRank& rank = run.ranks.emplace_back();
    rank.set_host(text_of(member(device, "hostname")));
    rank.set_device(static_cast<std::uint32_t>(whole_of(member(device, "device")).value_or(0)));
    rank.set_bus(text_of(member(device, "device_hex")));
    rank.set_model(text_of(member(device, "device_info")));
  }
  for (const Document& entry : member(document, "results")) {
    run.rows.push_back(read_json_row(entry));
  }
  run.out_of_bounds = whole_of(member(member(document, "out_of_bounds"), "count"));
  // Older versions misspell it.
  for (const auto& [outer, inner] : {std::pair("average_bus_bandwidth", "bandwidth"),
                                     {"average_bus_bandwidth", "bandwidith"},
                                     {"average_bus_bandwidith", "bandwidith"},
                                     {"average_bus_bandwidith", "bandwidth"}}) {
    if (const auto average = number_of(member(member(document, outer), inner))) {
      run.average_busbw_gb_per_s = average;
      run.complete = true;
    }
  }
  for (const Document& error : member(document, "errors")) {
    if (run.failure.empty()) {
      run.failure = text_of(error).substr(0, 300);
    }
  }
  return run;
}

}  // namespace

std::vector<RawRun> read_json_log(const std::string& text) {
  PartialReader reader;
  const bool whole = Document::sax_parse(text, &reader);
  const Document& document = reader.document();
  if (!member(document, "args").is_array() && !member(document, "results").is_array()) {
    if (!whole) {
      fail(ErrorKind::bad_input, "it is not valid JSON, from byte {} on", reader.broken_at());
    }
    return {};
  }
  RawRun run = read_nccl_document(document);
  run.complete &= whole;
  return {run};
}

}  // namespace fabricbench
