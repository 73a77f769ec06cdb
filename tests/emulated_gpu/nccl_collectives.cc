// NCCL's collectives, sends and receives, with their documented results.
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "common/text.h"
#include "kernels/harness/encoding.h"
#include "tests/emulated_gpu/gpu_model.h"
#include "tests/emulated_gpu/nccl_comm.h"

namespace fabricbench::emulated {
namespace {

using Shares = std::vector<std::string>;

struct Transfer {
  int peer = 0;
  size_t bytes = 0;
  const void* send = nullptr;
  void* receive = nullptr;
  MessageId id;
};

// The sends and receives since ncclGroupStart.
struct OpenGroup {
  ncclComm* communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
};

OpenGroup& open_group() {
  static OpenGroup group;
  return group;
}

Dtype dtype_of(ncclDataType_t type) {
  static const std::map<ncclDataType_t, Dtype> types = {{ncclFloat64, Dtype::fp64},
                                                        {ncclFloat32, Dtype::fp32},
                                                        {ncclFloat16, Dtype::fp16},
                                                        {ncclBfloat16, Dtype::bf16},
                                                        {ncclInt8, Dtype::int8}};
  return types.at(type);
}

size_t bytes_of(size_t count, ncclDataType_t type) { return count * element_bytes(dtype_of(type)); }

std::string from_device(const void* data, size_t bytes) {
  const DeviceAccess access;
  return {static_cast<const char*>(data), bytes};
}

void to_device(void* data, const std::string& bytes) {
  const DeviceAccess access;
  bytes.copy(static_cast<char*>(data), bytes.size());
}

// Rounds after every addition, as the hardware would.
std::string reduced(const Shares& all, ncclDataType_t type, ncclRedOp_t operation) {
  const Dtype dtype = dtype_of(type);
  std::string result = all.back();
  for (size_t peer = 0; peer + 1 < all.size(); ++peer) {
    for (size_t i = 0; i < result.size() / element_bytes(dtype); ++i) {
      const auto a = decode<double>(dtype, result.data(), i);
      const auto b = decode<double>(dtype, all[peer].data(), i);
      const double value = operation == ncclMax ? std::max(a, b) : a + b;
      const auto bits = dtype == Dtype::fp64 ? same_bits<std::uint64_t>(value)
                                             : encode(dtype, static_cast<float>(value));
      std::memcpy(&result[i * element_bytes(dtype)], &bits, element_bytes(dtype));
    }
  }
  return result;
}

ncclResult_t launch_nccl_kernel(ncclComm& group, cudaStream_t stream, double time_us, Step step) {
  const auto lose_connection = [&group] {
    group.async_error =
        warn(ncclRemoteError, "NET/IB: Got completion from peer 127.0.0.1<0> with status=12");
  };
  const Work work{.activity = Activity::collective,
                  .time_us = time_us,
                  .step = std::move(step),
                  .is_aborted = [&group] { return group.is_aborted; },
                  .lose_connection = lose_connection};
  return make_call(group, [stream, work] {
    const cudaError_t status = enqueue(stream, work);
    return status == cudaSuccess
               ? ncclSuccess
               : warn(ncclUnhandledCudaError, "Cuda failure " + std::to_string(status));
  });
}

// Each rank gets the data of all, and one host does the work of every rank.
bool is_too_large(const ncclComm& group, size_t bytes) {
  return is_too_large_for_host(static_cast<double>(bytes) * group.size() * group.size());
}

struct Call {
  Collective collective;
  const void* send;
  size_t send_bytes;
  void* receive;
  ncclComm_t group;
  cudaStream_t stream;
};

// `output` makes this rank's result from every rank's input.
ncclResult_t start_collective(const Call& call, std::function<std::string(const Shares&)> output) {
  ncclComm& group = *call.group;
  Step step;
  if (is_too_large(group, call.send_bytes)) {
    leave_uncomputed(call.receive);
  } else {
    step = swap_with_all(
        group, [call] { return from_device(call.send, call.send_bytes); },
        [call, output = std::move(output)](const Shares& all) {
          to_device(call.receive, output(all));
        });
  }
  const auto bytes = static_cast<double>(
      call.send_bytes * (call.collective == Collective::all_gather ? group.size() : 1));
  const double time_us =
      is_full_size() ? group.model->collective_us(call.collective, bytes) : toy_call_us();
  return launch_nccl_kernel(group, call.stream, time_us, std::move(step));
}

double group_us(const OpenGroup& group) {
  if (!is_full_size()) {
    return toy_call_us() * static_cast<double>(group.receives.size());
  }
  const auto time_us = [&](const std::vector<Transfer>& transfers) {
    std::vector<PeerMessage> messages;
    messages.reserve(transfers.size());
    for (const Transfer& transfer : transfers) {
      messages.push_back({.peer = transfer.peer, .bytes = static_cast<double>(transfer.bytes)});
    }
    return group.communicator->model->messages_us(messages);
  };
  return std::max(time_us(group.sends), time_us(group.receives));
}

// Drops the transfers that are only timed, and numbers the rest.
void prepare_transfers(OpenGroup& group) {
  ncclComm& communicator = *group.communicator;
  const auto is_skipped = [&](const Transfer& transfer) {
    return is_too_large(communicator, transfer.bytes);
  };
  for (Transfer& send : group.sends) {
    if (!is_skipped(send)) {
      send.id = next_message_to(communicator, send.peer);
    }
  }
  for (Transfer& receive : group.receives) {
    if (is_skipped(receive)) {
      leave_uncomputed(receive.receive);
    } else {
      receive.id = next_message_from(communicator, receive.peer);
    }
  }
  std::erase_if(group.sends, is_skipped);
  std::erase_if(group.receives, is_skipped);
}

bool carry_out(OpenGroup& group) {
  for (const Transfer& send : std::exchange(group.sends, {})) {
    post(group.communicator->processes[send.peer], send.id, from_device(send.send, send.bytes));
  }
  std::erase_if(group.receives, [](const Transfer& receive) {
    const auto bytes = take(receive.id);
    if (bytes) {
      to_device(receive.receive, *bytes);
    }
    return bytes.has_value();
  });
  return group.receives.empty();
}

}  // namespace

extern "C" {

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t group, cudaStream_t stream) {
  return start_collective(
      {Collective::all_reduce, send, bytes_of(count, type), receive, group, stream},
      [=](const Shares& all) { return reduced(all, type, operation); });
}

ncclResult_t ncclReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t group, cudaStream_t stream) {
  return start_collective(
      {Collective::reduce, send, bytes_of(count, type), receive, group, stream},
      [=](const Shares& all) { return group->rank == root ? reduced(all, type, operation) : ""; });
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t group, cudaStream_t stream) {
  const size_t share = bytes_of(count, type);
  return start_collective(
      {Collective::reduce_scatter, send, share * group->size(), receive, group, stream},
      [=](const Shares& all) {
        return reduced(all, type, operation).substr(group->rank * share, share);
      });
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t group, cudaStream_t stream) {
  return start_collective(
      {Collective::all_gather, send, bytes_of(count, type), receive, group, stream},
      [](const Shares& all) { return join(all, ""); });
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t group, cudaStream_t stream) {
  return start_collective(
      {Collective::broadcast, send, bytes_of(count, type), receive, group, stream},
      [=](const Shares& all) { return all[root]; });
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t group, cudaStream_t stream) {
  open_group().communicator = group;
  open_group().stream = stream;
  open_group().sends.push_back({.peer = peer, .bytes = bytes_of(count, type), .send = send});
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* receive, size_t count, ncclDataType_t type, int peer, ncclComm_t group,
                      cudaStream_t stream) {
  open_group().communicator = group;
  open_group().stream = stream;
  open_group().receives.push_back(
      {.peer = peer, .bytes = bytes_of(count, type), .receive = receive});
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  OpenGroup group = std::exchange(open_group(), {});
  if (group.communicator == nullptr) {
    return ncclSuccess;
  }
  const double time_us = group_us(group);
  prepare_transfers(group);
  return launch_nccl_kernel(*group.communicator, group.stream, time_us,
                            [group]() mutable { return carry_out(group); });
}

}  // extern "C"
}  // namespace fabricbench::emulated
