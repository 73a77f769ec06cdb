#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fabricbench::sizing {

// A decoder whose layers are all alike. A dense one has one expert.
struct Transformer {
  std::int64_t layers = 0;
  std::int64_t hidden = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  // The width of one expert.
  std::int64_t ffn = 0;
  // Three matrices in an expert, as in SwiGLU, and not two.
  bool gated = false;
  std::int64_t sequence = 0;
  std::int64_t vocabulary = 0;
  std::int64_t experts = 1;
  std::int64_t experts_per_token = 1;

  // The widths on one GPU of `tensor`. Key and value heads are copied where there are too few.
  double query_width(std::int64_t tensor) const;
  double kv_width(std::int64_t tensor) const;
  // What an expert's first matrix gives.
  double up_width(std::int64_t tensor) const;

  // On one GPU of `tensor`: a layer without its experts, one expert, and one of the two embeddings.
  double shared_parameters(std::int64_t tensor) const;
  double expert_parameters(std::int64_t tensor) const;
  double embedding_parameters(std::int64_t tensor) const;

  double parameters() const;
  double active_parameters() const;
  // Forward and backward, with attention counted in full and nothing recomputed, as MFU is defined.
  double training_flops_per_token() const;

  // Why it cannot be split that way, if it cannot.
  std::optional<std::string> tensor_obstacle(std::int64_t tensor) const;
};

}  // namespace fabricbench::sizing
