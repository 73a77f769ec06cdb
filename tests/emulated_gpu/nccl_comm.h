// The emulated NCCL's communicator, for the files that make it and use it.
#pragma once

#include <nccl.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/mailbox.h"
#include "tests/emulated_gpu/nccl_model.h"

struct ncclComm {
  // Differs between the communicators of one process.
  std::uint64_t id = 0;
  int rank = 0;
  // Each rank's mailbox.
  std::vector<int> processes;
  std::optional<fabricbench::emulated::NcclModel> model;
  // The number of messages so far, by peer.
  std::map<int, std::uint32_t> sent;
  std::map<int, std::uint32_t> received;

  bool is_blocking = true;
  // The rest of a call that returned ncclInProgress, and the polls that it still waits for.
  std::function<ncclResult_t()> unfinished;
  int polls_left = 0;
  ncclResult_t async_error = ncclSuccess;
  bool is_aborted = false;

  int size() const { return static_cast<int>(processes.size()); }
};

namespace fabricbench::emulated {

// Messages are numbered in the order of the calls, and not of the streams that carry them out.
MessageId next_message_to(ncclComm& group, int peer);
MessageId next_message_from(ncclComm& group, int peer);

// A step that sends what `own` gives to every rank, and ends by handing all ranks' to `use`.
Step swap_with_all(ncclComm& group, std::function<std::string()> own,
                   std::function<void(const std::vector<std::string>&)> use);

// Does `call` at once on a blocking communicator. On any other it returns ncclInProgress, and the
// call is done when ncclCommGetAsyncError has been asked a few times.
ncclResult_t make_call(ncclComm& group, std::function<ncclResult_t()> call);

// Logs a warning, keeps it for ncclGetLastError, and returns `result`.
ncclResult_t warn(ncclResult_t result, const std::string& message);

}  // namespace fabricbench::emulated
