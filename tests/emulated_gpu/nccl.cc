// NCCL's documented results, with ranks passing messages as files in the directory that the unique
// id names. Like NCCL, it refuses two ranks on one GPU unless their NCCL_HOSTIDs differ.
#include <nccl.h>

#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <thread>
#include <vector>

#include "common/files.h"
#include "kernels/harness/dtype.h"
#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/node_file.h"

struct ncclComm {
  std::filesystem::path directory;
  int rank;
  int size;
  std::map<std::pair<int, int>, int> messages;
};

namespace fabricbench::emulated {
namespace {

// The receives of the open group, which wait for its sends.
std::vector<std::function<void()>>& grouped_receives() {
  static std::vector<std::function<void()>> receives;
  return receives;
}

Dtype dtype_of(ncclDataType_t type) {
  const std::map<ncclDataType_t, Dtype> types = {{ncclFloat64, Dtype::fp64},
                                                 {ncclFloat32, Dtype::fp32},
                                                 {ncclFloat16, Dtype::fp16},
                                                 {ncclBfloat16, Dtype::bf16},
                                                 {ncclInt8, Dtype::int8}};
  return types.at(type);
}

std::string from_device(const void* data, size_t count, ncclDataType_t type) {
  const DeviceAccess access;
  return {static_cast<const char*>(data), count * element_bytes(dtype_of(type))};
}

ncclResult_t to_device(void* data, const std::string& bytes) {
  const DeviceAccess access;
  bytes.copy(static_cast<char*>(data), bytes.size());
  spend_us(kCallUs);
  return ncclSuccess;
}

fs::path message_path(ncclComm& group, int from, int to, bool sending) {
  // A rank that sends to itself counts its sends and its receives apart.
  const int number = group.messages[{sending ? to : from, sending ? 1 : 0}]++;
  return group.directory /
         (std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number));
}

void post(ncclComm& group, int to, const std::string& bytes) {
  const fs::path path = message_path(group, group.rank, to, true);
  std::ofstream(path.string() + ".part") << bytes;
  fs::rename(path.string() + ".part", path);
}

std::string collect(ncclComm& group, int from) {
  const fs::path path = message_path(group, from, group.rank, false);
  while (!fs::exists(path)) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  std::string bytes = read_file(path, SIZE_MAX);
  fs::remove(path);
  return bytes;
}

std::vector<std::string> from_every_rank(ncclComm& group, const std::string& own) {
  std::vector<std::string> all(group.size);
  for (int peer = 0; peer < group.size; ++peer) {
    post(group, peer, own);
  }
  for (int peer = 0; peer < group.size; ++peer) {
    all[peer] = collect(group, peer);
  }
  return all;
}

// Rounds after every addition, as the hardware would.
std::string reduced(ncclComm& group, const void* send, size_t count, ncclDataType_t type,
                    ncclRedOp_t operation) {
  const Dtype dtype = dtype_of(type);
  const auto all = from_every_rank(group, from_device(send, count, type));
  std::string result = all.back();
  for (int peer = 0; peer < group.size - 1; ++peer) {
    for (size_t i = 0; i < count; ++i) {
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

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "invalid usage"; }
const char* ncclGetLastError(ncclComm_t /*group*/) { return "Duplicate GPU detected"; }

ncclResult_t ncclGetVersion(int* version) {
  *version = node().value("nccl", 22809);
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string pattern = fs::path(variable("EMULATED_NODE")).parent_path() / "nccl-XXXXXX";
  pattern.copy(id->internal, sizeof(id->internal) - 1);
  return ::mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* group, int size, ncclUniqueId id, int rank) {
  *group = new ncclComm{.directory = id.internal, .rank = rank, .size = size};
  std::ofstream log(variable("NCCL_DEBUG_FILE"));
  const std::string ports = variable("NCCL_IB_HCA");
  if (!ports.empty() && node().value("verbs", true)) {
    log << "host:1:1 [0] NCCL INFO NET/IB : Using [0]" << ports.substr(1)
        << "/IB [RO]; OOB lo:127.0.0.1<0>\n"
        << "host:1:1 [0] NCCL INFO Using network IB\n"
        << "host:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0"
        << (node().value("gpudirect", true) ? "/GDRDMA\n" : "\n");
  } else {
    log << "host:1:1 [0] NCCL INFO NET/IB : No device found.\n"
        << "host:1:1 [0] NCCL INFO NET/Socket : Using [0]lo:127.0.0.1<0>\n"
        << "host:1:1 [0] NCCL INFO Using network Socket\n";
  }
  const auto places = from_every_rank(**group, variable("NCCL_HOSTID") + uuid(current_gpu()));
  return std::set(places.begin(), places.end()).size() == places.size() ? ncclSuccess
                                                                        : ncclInvalidUsage;
}

ncclResult_t ncclCommSplit(ncclComm_t group, int colour, int /*key*/, ncclComm_t* part,
                           ncclConfig_t* /*config*/) {
  const std::string own = std::to_string(colour);
  const auto colours = from_every_rank(*group, own);
  // Every rank has sent itself as many messages, which tells one split from the next.
  const auto directory =
      group->directory / ("part" + std::to_string(group->messages[{group->rank, 1}]) + "." + own);
  std::filesystem::create_directories(directory);
  *part = new ncclComm{
      .directory = directory,
      .rank = static_cast<int>(std::count(colours.begin(), colours.begin() + group->rank, own)),
      .size = static_cast<int>(std::ranges::count(colours, own))};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t group) {
  delete group;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t group) { return ncclCommDestroy(group); }

ncclResult_t ncclCommUserRank(ncclComm_t group, int* rank) {
  *rank = group->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t group, int* count) {
  *count = group->size;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*group*/, ncclResult_t* state) {
  return *state = ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t group, cudaStream_t /*stream*/) {
  return to_device(receive, reduced(*group, send, count, type, operation));
}

ncclResult_t ncclReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t group,
                        cudaStream_t /*stream*/) {
  const std::string sum = reduced(*group, send, count, type, operation);
  return to_device(receive, group->rank == root ? sum : "");
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t group, cudaStream_t /*stream*/) {
  const size_t share = count * element_bytes(dtype_of(type));
  return to_device(receive, reduced(*group, send, count * group->size, type, operation)
                                .substr(group->rank * share, share));
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t group, cudaStream_t /*stream*/) {
  std::string all;
  for (const std::string& share : from_every_rank(*group, from_device(send, count, type))) {
    all += share;
  }
  return to_device(receive, all);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t group, cudaStream_t /*stream*/) {
  return to_device(receive, from_every_rank(*group, from_device(send, count, type))[root]);
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t group, cudaStream_t /*stream*/) {
  post(*group, peer, from_device(send, count, type));
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* receive, size_t /*count*/, ncclDataType_t /*type*/, int peer,
                      ncclComm_t group, cudaStream_t /*stream*/) {
  grouped_receives().emplace_back([=] { to_device(receive, collect(*group, peer)); });
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  for (const auto& receive : std::exchange(grouped_receives(), {})) {
    receive();
  }
  return ncclSuccess;
}

}  // extern "C"
}  // namespace fabricbench::emulated
