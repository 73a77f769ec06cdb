#include "agent/workers/worker_probes.h"

#include <gmock/gmock.h>

#include "tests/support/programs.h"

namespace fabricbench {
namespace {

TEST(WorkerProbes, AWorkerThatHangsIsAProblemOnceTheCallersLimitHasPassed) {
  const TemporaryDirectory directory("/tmp", "fb-test-");
  AgentOptions options;
  options.worker_directory = directory.path();
  const fs::path worker = options.worker_path(pb::BACKEND_CUDA);
  write_text(worker, "#!/bin/sh\nexec sleep 30\n");
  fs::permissions(worker, fs::perms::owner_all);
  pb::Inventory inventory;
  WorkerProbes().add_backend(options, pb::BACKEND_CUDA, "", {.timeout_s = 0.1}, inventory);
  EXPECT_THAT(inventory.backend_problems().at("cuda"), ::testing::HasSubstr("gave no answer"));
}

}  // namespace
}  // namespace fabricbench
