#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/names.h"
#include "domain/dtype.h"
#include "proto/model.pb.h"

namespace fabricbench::sizing {

// What an answer rests on: each input with its origin, and what the reader should know.
struct Basis {
  std::vector<pb::ModelInput> inputs;
  std::vector<std::string> notes;

  // Both return the value that they record.
  double use(const std::string& name, double value, pb::Provenance provenance,
             const std::string& source) {
    pb::ModelInput& input = inputs.emplace_back();
    input.set_name(name);
    input.set_value(value);
    input.set_provenance(provenance);
    input.set_source(source);
    return value;
  }

  double given_or_assumed(const std::string& name, std::optional<double> given, double assumed,
                          const std::string& reason) {
    return given ? use(name, *given, pb::PROVENANCE_GIVEN, "")
                 : use(name, assumed, pb::PROVENANCE_ASSUMED, reason);
  }

  template <typename Document>
  void add_to(Document& document) const {
    document.mutable_inputs()->Add(inputs.begin(), inputs.end());
    document.mutable_notes()->Add(notes.begin(), notes.end());
  }
};

// The model computes in doubles, from counts that are exact in them.
inline double real(std::int64_t count) { return static_cast<double>(count); }

// In rising order.
inline std::vector<std::int64_t> divisors_of(std::int64_t number) {
  std::vector<std::int64_t> low;
  std::vector<std::int64_t> high;
  for (std::int64_t i = 1; i * i <= number; ++i) {
    if (number % i == 0) {
      low.push_back(i);
      if (i * i != number) {
        high.push_back(number / i);
      }
    }
  }
  low.insert(low.end(), high.rbegin(), high.rend());
  return low;
}

// Throws bad_input for a type that has no peak.
inline double element_bytes(const std::string& dtype) {
  return fabricbench::element_bytes(parse_dtype(dtype));
}

}  // namespace fabricbench::sizing
