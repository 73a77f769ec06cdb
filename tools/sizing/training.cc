#include "tools/sizing/training.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fabricbench::sizing {
namespace {

// Gradients are accumulated and reduced in fp32.
constexpr double kGradientBytes = 4;
// Adam's two moments.
constexpr double kMomentBytes = 8;
// For each parameter, in fp32: the gradient is cleared (4), unscaled (8), read for its norm (4)
// and read by Adam (4), which reads and writes the weight and both moments (24); the weight is then
// copied to 16 bits (6).
constexpr double kOptimizerTrafficBytes = 50;
// A dropout mask.
constexpr double kMaskBytes = 1;

struct Passes {
  double forward_s = 0;
  double backward_s = 0;

  Passes operator+(const Passes& other) const {
    return {forward_s + other.forward_s, backward_s + other.backward_s};
  }
  double both_s() const { return forward_s + backward_s; }
};

// The sizes that a strategy gives one GPU for one micro-batch.
struct Share {
  Share(const Deployment& deployment, const TrainingStrategy& strategy)
      : data(deployment.training->gpus / (strategy.tensor * strategy.pipeline)),
        micro_batches(real(deployment.training->batch / (data * strategy.micro_batch))),
        layers(real(strategy.interleave) *
               std::ceil(real(deployment.model.layers) /
                         real(strategy.pipeline * strategy.interleave))),
        tokens(real(strategy.micro_batch * deployment.model.sequence)),
        routed_tokens(tokens * real(deployment.model.experts_per_token) *
                      (strategy.expert > 1
                           ? deployment.training->expert_imbalance.value_or(kUsualExpertImbalance)
                           : 1)),
        experts(real(deployment.model.experts / strategy.expert)),
        value_bytes(deployment.dtype == "fp32" || deployment.dtype == "tf32" ? 4 : 2),
        residual(tokens * real(deployment.model.hidden) /
                 (strategy.sequence_parallel ? real(strategy.tensor) : 1)),
        scores(tokens * real(deployment.model.sequence) *
               real(deployment.model.heads / strategy.tensor)),
        shared_parameters(deployment.model.shared_parameters(strategy.tensor)),
        expert_parameters(experts * deployment.model.expert_parameters(strategy.tensor)),
        embedding_parameters(deployment.model.embedding_parameters(strategy.tensor) *
                             (strategy.pipeline == 1 ? 2 : 1)),
        expert_data(data / strategy.expert) {}

  std::int64_t data;
  double micro_batches;
  double layers;
  double tokens;
  double routed_tokens;
  double experts;
  // Of an activation or a working weight.
  double value_bytes;
  // Elements between the blocks of a layer, and in attention's score matrices.
  double residual;
  double scores;
  // The shared and the expert parameters are those of one layer.
  double shared_parameters;
  double expert_parameters;
  double embedding_parameters;
  // How many GPUs hold the same experts.
  std::int64_t expert_data;

  double parameters() const {
    return (layers * (shared_parameters + expert_parameters)) + embedding_parameters;
  }
  // This GPU's share when each parameter is kept by only one of the GPUs that use it.
  double sharded_parameters() const {
    return (((layers * shared_parameters) + embedding_parameters) / real(data)) +
           (layers * expert_parameters / real(expert_data));
  }
};

class StepModel {
 public:
  StepModel(const Deployment& deployment, const Machine& machine, const TrainingStrategy& strategy)
      : deployment_(deployment),
        model_(deployment.model),
        machine_(machine),
        strategy_(strategy),
        share_(deployment, strategy) {}

  StepTime step() const {
    const Passes core =
        deployment_.training->flash_attention ? flash_attention() : standard_attention();
    const Passes layer = attention_projections() + core + feed_forward() + norms_and_residuals();
    const bool recomputes_all = strategy_.recompute == Recompute::full;
    double recompute_s = recomputes_all ? layer.forward_s : 0;
    if (strategy_.recompute == Recompute::selective && !deployment_.training->flash_attention) {
      recompute_s = core.forward_s;
    }
    // Attention and the feed-forward block each end a pass with a sum over the tensor group, and
    // routed tokens go out and come back.
    const double exchanges = recomputes_all ? 6 : 4;
    // With sequence parallelism the backward pass also gathers both blocks' inputs again, as only
    // a slice of each was kept; that is as much as one sum.
    const double tensor_s = (exchanges + (strategy_.sequence_parallel ? 1 : 0)) * tensor_sum_s();
    const double expert_s = exchanges * expert_exchange_s();
    const double layers_s = share_.layers * (layer.both_s() + recompute_s + tensor_s + expert_s);
    const double transfer_s = 2 * real(strategy_.interleave) * stage_transfer_s();
    const Passes head = output_head();

    const double count = share_.micro_batches;
    const double stages = real(strategy_.pipeline);
    const double optimized =
        strategy_.sharding == Sharding::none ? share_.parameters() : share_.sharded_parameters();
    return {
        .forward_s = count * ((share_.layers * layer.forward_s) + (head.forward_s / stages)),
        .backward_s = count * ((share_.layers * layer.backward_s) + (head.backward_s / stages)),
        .recompute_s = count * share_.layers * recompute_s,
        .optimizer_s = machine_.stream_s(kOptimizerTrafficBytes * optimized),
        .tensor_parallel_s = count * ((share_.layers * tensor_s) + tensor_sum_s()),
        .expert_parallel_s = count * share_.layers * expert_s,
        .pipeline_transfer_s = count * transfer_s,
        // Filling and draining; and the last stage alone has the head, so the rest wait for it.
        .pipeline_bubble_s = ((stages - 1) * (layers_s + transfer_s) / real(strategy_.interleave)) +
                             (count * head.both_s() * (stages - 1) / stages),
        .data_parallel_s =
            exposed_data_parallel_s({layer.forward_s, layer.backward_s + recompute_s})};
  }

 private:
  // `count` weight matrices, which share the rows. Backward, one product gives the input's gradient
  // and one adds to the weight's.
  Passes linear(double rows, double inputs, double outputs, double count = 1) const {
    const double each = rows / count;
    const double values = share_.value_bytes * rows * (inputs + outputs);
    const double weights = inputs * outputs * count;
    const double read = values + (element_bytes(deployment_.dtype) * weights);
    return {
        machine_.gemm_s(each, outputs, inputs, count, read),
        machine_.gemm_s(each, inputs, outputs, count, read) +
            machine_.gemm_s(inputs, outputs, each, count, values + (2 * kGradientBytes * weights))};
  }

  // A kernel that only moves data. `forward` and `backward` count the arrays of `elements` values
  // that each pass reads or writes, and `masks` the dropout masks.
  Passes elementwise(double elements, double forward, double backward, double masks = 0) const {
    const double mask_bytes = masks * kMaskBytes;
    return {machine_.stream_s(elements * ((forward * share_.value_bytes) + mask_bytes)),
            machine_.stream_s(elements * ((backward * share_.value_bytes) + mask_bytes))};
  }

  Passes attention_projections() const {
    const double queries = model_.query_width(strategy_.tensor);
    return linear(share_.tokens, real(model_.hidden),
                  queries + (2 * model_.kv_width(strategy_.tensor))) +
           linear(share_.tokens, queries, real(model_.hidden));
  }

  // The scores go through memory: two products, a softmax and a dropout.
  Passes standard_attention() const {
    const double heads_bytes =
        2 * share_.value_bytes * share_.tokens * model_.query_width(strategy_.tensor);
    const double product_s = std::max(
        machine_.launch_s +
            (2 * share_.scores * real(model_.head_size) / machine_.attention_gemm_flops_per_s),
        machine_.stream_s((share_.value_bytes * share_.scores) + heads_bytes));
    return Passes{2 * product_s, 4 * product_s} + elementwise(share_.scores, 2, 3) +
           elementwise(share_.scores, 2, 2, 1);
  }

  // It skips the masked half, and makes the scores again on the way back: 2 products, then 5.
  Passes flash_attention() const {
    const double product_s = share_.scores * real(model_.head_size) /
                             (machine_.flash_share * machine_.attention_gemm_flops_per_s);
    return {machine_.launch_s + (2 * product_s), machine_.launch_s + (5 * product_s)};
  }

  Passes feed_forward() const {
    const double rows = share_.routed_tokens;
    const double hidden = real(model_.hidden);
    const double width = real(model_.ffn / strategy_.tensor);
    const Passes experts = linear(rows, hidden, model_.up_width(strategy_.tensor), share_.experts) +
                           linear(rows, width, hidden, share_.experts) +
                           elementwise(rows * width, model_.gated ? 3 : 2, model_.gated ? 5 : 3);
    if (model_.experts == 1) {
      return experts;
    }
    // The router, and the sorting of tokens by expert and back.
    return experts + linear(share_.tokens, hidden, real(model_.experts)) +
           elementwise(share_.residual * rows / share_.tokens, 4, 4);
  }

  // Twice in a layer. Backward, the norm's weights and the branch's sum each take a pass more.
  Passes norms_and_residuals() const {
    const Passes once = elementwise(share_.residual, 2, 5) + elementwise(share_.residual, 3, 5, 1);
    return once + once;
  }

  // The loss works on the logits in fp32: a cast, a maximum, an exponential, a sum and a division.
  Passes output_head() const {
    const double columns = real(model_.vocabulary) / real(strategy_.tensor);
    const double logit_bytes = 4 * share_.tokens * columns;
    return linear(share_.tokens, real(model_.hidden), columns) +
           Passes{machine_.stream_s(8 * logit_bytes), machine_.stream_s(4 * logit_bytes)};
  }

  double activation_bytes() const {
    return share_.value_bytes * share_.tokens * real(model_.hidden);
  }

  // With sequence parallelism it is a reduce-scatter and an all-gather, which move as much.
  double tensor_sum_s() const {
    if (strategy_.tensor == 1) {
      return 0;
    }
    const GpuGroup group{.size = strategy_.tensor};
    return strategy_.sequence_parallel
               ? 2 * (machine_.launch_s + machine_.net.all_gather_s(activation_bytes(), group))
               : machine_.launch_s + machine_.net.all_reduce_s(activation_bytes(), group);
  }

  // Each GPU of a tensor group sends its slice of the tokens. The group then shares what it got,
  // which is more than the tokens that the tensor sum has paid for.
  double expert_exchange_s() const {
    if (strategy_.expert == 1) {
      return 0;
    }
    const double bytes = activation_bytes() * share_.routed_tokens / share_.tokens;
    return machine_.launch_s +
           machine_.net.all_to_all_s(bytes / real(strategy_.tensor),
                                     {strategy_.expert, strategy_.tensor}) +
           machine_.net.all_gather_s(bytes - activation_bytes(), {.size = strategy_.tensor});
  }

  // Each GPU sends a slice, and the next stage gathers them unless it works on slices.
  double stage_transfer_s() const {
    if (strategy_.pipeline == 1) {
      return 0;
    }
    return machine_.launch_s +
           machine_.net.send_s(activation_bytes() / real(strategy_.tensor),
                               {strategy_.pipeline, strategy_.tensor * share_.data}) +
           (strategy_.sequence_parallel
                ? 0
                : machine_.net.all_gather_s(activation_bytes(), {.size = strategy_.tensor}));
  }

  // An all-gather or a reduce-scatter of one layer, with its share of the embeddings.
  double layer_pass_s(double bytes_each) const {
    const double shared = share_.shared_parameters + (share_.embedding_parameters / share_.layers);
    const GpuGroup all{share_.data, strategy_.tensor};
    if (strategy_.expert == 1) {
      return machine_.net.all_gather_s(bytes_each * (shared + share_.expert_parameters), all);
    }
    return machine_.net.all_gather_s(bytes_each * shared, all) +
           machine_.net.all_gather_s(bytes_each * share_.expert_parameters,
                                     {share_.expert_data, strategy_.tensor * strategy_.expert});
  }

  // Transfers overlap with computing layer by layer, but one layer's has nothing to hide behind.
  double exposed_s(double transfer_s, double computing_s) const {
    const double hidden_s = deployment_.training->overlap ? std::min(transfer_s, computing_s) : 0;
    return (share_.layers * transfer_s) - ((share_.layers - 1) * hidden_s);
  }

  double exposed_data_parallel_s(const Passes& layer) const {
    const double weights_s = layer_pass_s(share_.value_bytes);
    const double gradients_s = layer_pass_s(kGradientBytes);
    switch (strategy_.sharding) {
      case Sharding::none:
        return exposed_s(2 * gradients_s, layer.backward_s);
      case Sharding::optimizer:
        return exposed_s(gradients_s, layer.backward_s) + exposed_s(weights_s, layer.forward_s);
      case Sharding::full:
        break;
    }
    return share_.micro_batches * (exposed_s(weights_s, layer.forward_s) +
                                   exposed_s(weights_s + gradients_s, layer.backward_s));
  }

  const Deployment& deployment_;
  const Transformer& model_;
  const Machine& machine_;
  const TrainingStrategy& strategy_;
  Share share_;
};

// What a layer keeps of one micro-batch for its backward pass, but for attention's scores.
double kept_bytes(const Transformer& model, const TrainingStrategy& strategy, const Share& share) {
  const double attention =
      2 * share.tokens * (model.query_width(strategy.tensor) + model.kv_width(strategy.tensor));
  const double routed_width = model.up_width(strategy.tensor) + real(model.ffn / strategy.tensor) +
                              (model.experts > 1 ? 2 * share.residual / share.tokens : 0);
  return (share.value_bytes *
          ((4 * share.residual) + attention + (share.routed_tokens * routed_width))) +
         (2 * kMaskBytes * share.residual);
}

double activation_memory_bytes(const Deployment& deployment, const TrainingStrategy& strategy,
                               const Share& share) {
  const double scores = deployment.training->flash_attention
                            ? 0
                            : share.scores * ((2 * share.value_bytes) + kMaskBytes);
  const double whole = kept_bytes(deployment.model, strategy, share) + scores;
  double kept = whole;
  if (strategy.recompute == Recompute::selective) {
    kept = whole - scores;
  } else if (strategy.recompute == Recompute::full) {
    kept = share.value_bytes * share.residual;
  }
  // The first stage holds a micro-batch for each stage, and more when it interleaves.
  const double stages = real(strategy.pipeline);
  const double in_flight =
      std::min(share.micro_batches,
               stages + (strategy.interleave > 1 ? (stages - 1) / real(strategy.interleave) : 0));
  const double logits = strategy.pipeline > 1
                            ? 0
                            : (4 + share.value_bytes) * share.tokens *
                                  real(deployment.model.vocabulary) / real(strategy.tensor);
  return (in_flight * share.layers * kept) + (whole - kept) + logits;
}

}  // namespace

std::optional<std::string> strategy_obstacle(const Deployment& deployment,
                                             std::int64_t gpus_per_node,
                                             const TrainingStrategy& strategy) {
  const TrainingWorkload& training = *deployment.training;
  if (training.gpus % (strategy.tensor * strategy.pipeline) != 0) {
    return fmt::format("tensor_parallel {} x pipeline_parallel {} does not divide the {} GPUs",
                       strategy.tensor, strategy.pipeline, training.gpus);
  }
  if (auto obstacle = deployment.model.tensor_obstacle(strategy.tensor)) {
    return obstacle;
  }
  if (training.gpus > gpus_per_node && gpus_per_node % strategy.tensor != 0 &&
      strategy.tensor % gpus_per_node != 0) {
    return fmt::format("tensor_parallel {} does not divide a node's {} GPUs", strategy.tensor,
                       gpus_per_node);
  }
  if (const std::int64_t chunks = strategy.pipeline * strategy.interleave;
      chunks > deployment.model.layers ||
      (deployment.model.layers % chunks != 0 && !training.uneven_stages)) {
    return fmt::format(
        "pipeline_parallel {} x interleave {} does not divide the {} layers{}", strategy.pipeline,
        strategy.interleave, deployment.model.layers,
        chunks > deployment.model.layers ? "" : ", which `uneven_stages: true` would allow");
  }
  const std::int64_t data = training.gpus / (strategy.tensor * strategy.pipeline);
  if (training.batch % (data * strategy.micro_batch) != 0) {
    return fmt::format("{} data-parallel replicas x micro_batch {} does not divide the batch of {}",
                       data, strategy.micro_batch, training.batch);
  }
  if (deployment.model.experts % strategy.expert != 0 || data % strategy.expert != 0) {
    return fmt::format(
        "expert_parallel {} must divide the {} experts and the {} data-parallel replicas",
        strategy.expert, deployment.model.experts, data);
  }
  const std::int64_t micro_batches = training.batch / (data * strategy.micro_batch);
  if (strategy.interleave > 1 && (strategy.pipeline == 1 || micro_batches < strategy.pipeline)) {
    return fmt::format(
        "interleave {} needs several stages and a micro-batch for each; there are {} and {}",
        strategy.interleave, strategy.pipeline, micro_batches);
  }
  return std::nullopt;
}

MemoryUse training_memory(const Deployment& deployment, const TrainingStrategy& strategy) {
  const Share share(deployment, strategy);
  // The layer at work and the next are whole, even when the weights are sharded.
  const double held = strategy.sharding == Sharding::full
                          ? std::min(share.parameters(),
                                     share.sharded_parameters() +
                                         (2 * (share.shared_parameters + share.expert_parameters)))
                          : share.parameters();
  const double master_bytes = share.value_bytes < 4 ? 4 : 0;
  return {.weight_bytes = share.value_bytes * held,
          .gradient_bytes = kGradientBytes * held,
          .optimizer_bytes = (master_bytes + kMomentBytes) * (strategy.sharding == Sharding::none
                                                                  ? share.parameters()
                                                                  : share.sharded_parameters()),
          .activation_bytes = activation_memory_bytes(deployment, strategy, share)};
}

StepTime training_step(const Deployment& deployment, const Machine& machine,
                       const TrainingStrategy& strategy) {
  return StepModel(deployment, machine, strategy).step();
}

}  // namespace fabricbench::sizing
