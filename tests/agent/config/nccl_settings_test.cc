#include "agent/config/nccl_settings.h"

#include <gmock/gmock.h>

#include "common/names.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

TEST(NcclFiles, TheEnvironmentComesFirstThenTheUsersFileThenTheHosts) {
  const TemporaryDirectory root("/tmp", "fb-test-");
  write_text(root.path() / "etc/nccl.conf", "NCCL_A=host\nNCCL_B=host\nNCCL_C=host\nNCCL_C=again");
  write_text(root.path() / "home/.nccl.conf", "NCCL_A=home\nNCCL_B=home\n");
  write_text(root.path() / "opt/own.conf", "NCCL_C=own\n");
  const auto values = [&](const Environment& environment) {
    const Environment all = with_nccl_files(environment, root.path());
    return all.at("NCCL_A") + " " + all.at("NCCL_B") + " " + all.at("NCCL_C");
  };
  const std::string home = root.path() / "home";
  EXPECT_EQ(values({{"HOME", home}, {"NCCL_A", "set"}}), "set home host");
  EXPECT_EQ(values({{"HOME", home}, {"NCCL_CONF_FILE", "/opt/own.conf"}}), "host host own");
}

TEST(NcclFiles, ALineThatNcclMissesOrMisreadsIsNamed) {
  const TemporaryDirectory root("/tmp", "fb-test-");
  const auto problems = [&](const std::string& contents) {
    write_text(root.path() / "etc/nccl.conf", contents);
    return nccl_file_problems({}, root.path());
  };
  EXPECT_THAT(problems("# NCCL_B = 1\n\nNCCL_A==x\nNCCL_B=1"), ::testing::IsEmpty());
  for (const char* contents :
       {"\ufeffNCCL_A=1\n", "NCCL_A=1\r\n", "export NCCL_A=1\n", "NCCL_A = 1\n", "  NCCL_A=1\n",
        "NCCL_A=1 \n", "NCCL_A=1 # why\n", "NCCL_A=\"1\"\n"}) {
    EXPECT_THAT(problems(contents), ::testing::ElementsAre(HasSubstr("may not get NCCL_A")))
        << contents;
  }
}

}  // namespace
}  // namespace fabricbench
