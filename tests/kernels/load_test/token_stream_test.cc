#include <fmt/format.h>

#include "kernels/load_test/openai.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

// Of a stream with one token, then `ending`, and then the usual last line.
std::string problem_after(const std::string& ending) {
  TokenStream stream;
  stream.feed(R"(data: {"choices":[{"text":"a","finish_reason":null}]})"
              "\n\n" +
              ending + "\n\ndata: [DONE]\n\n");
  return stream.problem().value_or("");
}

std::string finish_event(const std::string& reason) {
  return fmt::format(R"(data: {{"choices":[{{"delta":{{}},"finish_reason":{}}}]}})", reason);
}

TEST(TokenStream, OnlyAReplyThatTheModelFinishedIsASuccess) {
  for (const char* reason :
       {R"("stop")", R"("length")", R"("tool_calls")", R"("eos_token")", R"("")"}) {
    EXPECT_EQ(problem_after(finish_event(reason)), "") << reason;
  }
  for (const std::string reason : {"abort", "error", "cancelled", "content_filter"}) {
    EXPECT_EQ(problem_after(finish_event('"' + reason + '"')), "the stream ended in " + reason);
  }
  EXPECT_EQ(problem_after(finish_event(R"({"type":"abort"})")), "the stream ended in abort");
  EXPECT_EQ(
      problem_after(R"(data: {"choices":[{"finish_reason":"stop"},{"finish_reason":"abort"}]})"),
      "the stream ended in abort");
}

TEST(TokenStream, AnErrorIsSeenInEachServersForm) {
  for (const char* error : {R"(data: {"error":{"code":500}})", R"(data: {"object":"error"})",
                            "event: error\r\ndata: {}", R"(error: {"code":500})"}) {
    EXPECT_EQ(problem_after(error), "the stream reported an error") << error;
  }
}

}  // namespace
}  // namespace fabricbench
