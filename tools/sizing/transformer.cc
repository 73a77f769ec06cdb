#include "tools/sizing/transformer.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/roofline/basis.h"

namespace fabricbench::sizing {

double Transformer::query_width(std::int64_t tensor) const {
  return real(heads * head_size) / real(tensor);
}

double Transformer::kv_width(std::int64_t tensor) const {
  return real(std::max<std::int64_t>(kv_heads / tensor, 1) * head_size);
}

double Transformer::up_width(std::int64_t tensor) const {
  return real(ffn) * (gated ? 2 : 1) / real(tensor);
}

double Transformer::shared_parameters(std::int64_t tensor) const {
  const double router = experts > 1 ? real(experts) : 0;
  return real(hidden) * ((2 * query_width(tensor)) + (2 * kv_width(tensor)) + router);
}

double Transformer::expert_parameters(std::int64_t tensor) const {
  return real(hidden) * (up_width(tensor) + (real(ffn) / real(tensor)));
}

double Transformer::embedding_parameters(std::int64_t tensor) const {
  return real(hidden) * real(vocabulary) / real(tensor);
}

double Transformer::parameters() const {
  return (real(layers) * (shared_parameters(1) + (real(experts) * expert_parameters(1)))) +
         (2 * embedding_parameters(1));
}

double Transformer::active_parameters() const {
  return parameters() - (real(layers) * real(experts - experts_per_token) * expert_parameters(1));
}

double Transformer::training_flops_per_token() const {
  // The input embedding is a look-up.
  return (6 * (active_parameters() - embedding_parameters(1))) +
         (12 * real(layers) * real(sequence) * query_width(1));
}

std::optional<std::string> Transformer::tensor_obstacle(std::int64_t tensor) const {
  if (heads % tensor != 0) {
    return fmt::format("tensor_parallel {} does not divide the {} heads", tensor, heads);
  }
  if (kv_heads % tensor != 0 && tensor % kv_heads != 0) {
    return fmt::format("tensor_parallel {} does not divide the {} kv_heads", tensor, kv_heads);
  }
  if (ffn % tensor != 0) {
    return fmt::format("tensor_parallel {} does not divide the ffn of {}", tensor, ffn);
  }
  return std::nullopt;
}

}  // namespace fabricbench::sizing
