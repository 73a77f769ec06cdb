#include "common/process/subprocess.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>

#include "common/error.h"
#include "tests/support/programs.h"

namespace fabricbench {
namespace {

TEST(RunTool, GivesBothOutputsAndHowTheToolEnded) {
  const ToolResult failed = run_tool({"sh", "-c", "echo out; echo err >&2; exit 4"}, 60);
  EXPECT_EQ(failed.output, "out\nerr");
  EXPECT_EQ(failed.exit_status.value_or(ExitStatus()).describe(), "exited with status 4");
  EXPECT_EQ(run_tool({"sh", "-c", "kill -TERM $$"}, 60).exit_status.value_or(ExitStatus()).signal,
            SIGTERM);
  EXPECT_TRUE(run_tool({"cat"}, 60).succeeded()) << "its input is empty";
  EXPECT_FALSE(run_tool({"sleep", "60"}, 0.01).exit_status);
  EXPECT_THROW(run_tool({"/no/such/tool"}, 60), Error);
}

TEST(RunTool, PassesOnNoOtherDescriptorAndLeavesNoChild) {
  const FileDescriptor source(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  const FileDescriptor inheritable(::fcntl(source.get(), F_DUPFD, 100));
  EXPECT_FALSE(
      run_tool({"test", "-e", fmt::format("/proc/self/fd/{}", inheritable.get())}, 60).succeeded());
  const pid_t child = std::stoi(run_tool({"sh", "-c", "sleep 60 & echo $!"}, 60).output);
  EXPECT_TRUE(eventually([&] { return !is_running(child); }));
}

}  // namespace
}  // namespace fabricbench
