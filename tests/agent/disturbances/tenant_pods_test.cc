#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "agent/disturbances/tenants.h"
#include "tests/support/runs.h"

namespace fabricbench {
namespace {

TEST(TenantPods, ADaemonSetsClaimOnGpusMakesNoTenant) {
  auto pod = nlohmann::json::parse(R"({"metadata": {"ownerReferences": [{"kind": "Job"}]},
                                       "spec": {"resourceClaims": [{"name": "gpus"}]}})");
  const pb::Inventory node = test_node("n1", 8).inventory();
  EXPECT_TRUE(is_tenant_pod(pod, node));
  pod["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet";
  EXPECT_FALSE(is_tenant_pod(pod, node));
}

}  // namespace
}  // namespace fabricbench
