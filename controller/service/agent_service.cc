#include "controller/service/agent_service.h"

#include <absl/strings/str_replace.h>

#include <deque>
#include <mutex>
#include <optional>

#include "common/rpc.h"

namespace fabricbench {
namespace {

// gRPC says "ipv4:10.0.0.1:4000" or "ipv6:%5B::1%5D:4000".
std::string plain_peer(const std::string& uri) {
  return absl::StrReplaceAll(uri.substr(uri.find(':') + 1),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

// gRPC allows one read and one write at a time, and exactly one Finish, after the last write. The
// object keeps itself alive until OnDone; the scheduler may hold it for longer.
class AgentStream final : public grpc::ServerBidiReactor<pb::FromAgent, pb::ToAgent>,
                          public AgentLink {
 public:
  static AgentStream* open(grpc::CallbackServerContext& context, EventLoop& loop,
                           Scheduler& scheduler) {
    auto stream = std::make_shared<AgentStream>(context, loop, scheduler);
    stream->self_ = stream;
    stream->StartRead(&stream->incoming_);
    return stream.get();
  }

  AgentStream(grpc::CallbackServerContext& context, EventLoop& loop, Scheduler& scheduler)
      : context_(context), loop_(loop), scheduler_(scheduler), peer_(plain_peer(context.peer())) {}

  std::string peer() const override { return peer_; }

  void send(std::shared_ptr<const pb::ToAgent> message) override {
    const std::scoped_lock lock(mutex_);
    if (!closing_) {
      outgoing_.push_back(std::move(message));
      if (outgoing_.size() == 1) {
        StartWrite(outgoing_.front().get());
      }
    }
  }

  void close(const Error& reason) override {
    const std::scoped_lock lock(mutex_);
    if (closing_) {
      return;
    }
    closing_ = to_status(reason);
    if (outgoing_.empty()) {
      Finish(*closing_);
    } else {
      // A write to a frozen agent would never complete.
      context_.TryCancel();
    }
  }

  void OnReadDone(bool ok) override {
    if (!ok) {
      close(Error(ErrorKind::unavailable, "the stream has ended"));
      return;
    }
    loop_.post([this, self = self_, message = std::move(incoming_)] {
      scheduler_.receive(self, message);
    });
    const std::scoped_lock lock(mutex_);
    if (!closing_) {
      StartRead(&incoming_);
    }
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    outgoing_.pop_front();
    if (!ok && !closing_) {
      closing_ = grpc::Status::CANCELLED;
    }
    if (closing_) {
      Finish(*closing_);
    } else if (!outgoing_.empty()) {
      StartWrite(outgoing_.front().get());
    }
  }

  void OnDone() override {
    loop_.post(
        [&scheduler = scheduler_, self = std::move(self_)] { scheduler.link_closed(self.get()); });
  }

 private:
  grpc::CallbackServerContext& context_;
  EventLoop& loop_;
  Scheduler& scheduler_;
  std::shared_ptr<AgentStream> self_;
  std::string peer_;
  pb::FromAgent incoming_;
  // Recursive, in case gRPC completes an operation on the thread that starts it.
  std::recursive_mutex mutex_;
  // The first is being written.
  std::deque<std::shared_ptr<const pb::ToAgent>> outgoing_;
  std::optional<grpc::Status> closing_;
};

class AgentService final : public pb::Agents::CallbackService {
 public:
  AgentService(EventLoop& loop, Scheduler& scheduler) : loop_(loop), scheduler_(scheduler) {}

  grpc::ServerBidiReactor<pb::FromAgent, pb::ToAgent>* Attach(
      grpc::CallbackServerContext* context) override {
    return AgentStream::open(*context, loop_, scheduler_);
  }

 private:
  EventLoop& loop_;
  Scheduler& scheduler_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_agent_service(EventLoop& loop, Scheduler& scheduler) {
  return std::make_unique<AgentService>(loop, scheduler);
}

}  // namespace fabricbench
