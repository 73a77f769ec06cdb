// The documents of model.proto for a terminal.
#pragma once

#include <string>

#include "common/names.h"
#include "proto/model.pb.h"

namespace fabricbench::sizing {

std::string render_roofline(const pb::Roofline& roofline);
std::string render_network(const pb::NetworkForecast& forecast);
// Rates for each watt, and measurements, are those of `dtype`.
std::string render_matrix(const pb::AcceleratorMatrix& matrix, const std::string& dtype);
std::string render_prediction(const pb::Prediction& prediction);
std::string render_costs(const pb::CostComparison& comparison);

// ---- Shared by the functions above ----

// "12.5%" for 0.125.
std::string percent_cell(double share);
// Empty for a value that is absent.
std::string number_cell(bool present, double value);
// Each begins with a blank line, and is empty if there is nothing to list.
std::string render_inputs(const google::protobuf::RepeatedPtrField<pb::ModelInput>& inputs);
std::string render_notes(const google::protobuf::RepeatedPtrField<std::string>& notes);

}  // namespace fabricbench::sizing
