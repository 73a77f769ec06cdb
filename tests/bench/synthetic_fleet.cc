#include "tests/bench/synthetic_fleet.h"

#include <deque>
#include <thread>

#include "agent/backoff.h"
#include "common/clock/clock.h"
#include "common/rpc/rpc.h"
#include "proto/services.grpc.pb.h"
#include "tests/support/synthetic_node.h"

namespace fabricbench {
namespace {

class SyntheticStream final : public grpc::ClientBidiReactor<pb::FromAgent, pb::ToAgent> {
 public:
  SyntheticStream(const Endpoint& controller, const pb::FromAgent& hello,
                  std::atomic<int>& welcomes)
      : name_(hello.hello().node().name()),
        welcomes_(welcomes),
        stub_(pb::Agents::NewStub(open_channel(controller))) {
    stub_->async()->Attach(&context_, this);
    send(hello);
    StartRead(&incoming_);
    StartCall();
  }

  void cancel() { context_.TryCancel(); }
  bool is_done() const { return done_; }
  bool was_welcomed() const { return welcomed_; }

  void OnReadDone(bool ok) override {
    if (ok) {
      answer(incoming_);
      StartRead(&incoming_);
    }
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    outgoing_.pop_front();
    if (ok && !outgoing_.empty()) {
      StartWrite(&outgoing_.front());
    }
  }

  void OnDone(const grpc::Status& /*status*/) override { done_ = true; }

 private:
  struct Work {
    pb::TaskSpec task;
    int gates_left = 0;
  };

  void send(pb::FromAgent message) {
    const std::scoped_lock lock(mutex_);
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() == 1) {
      StartWrite(&outgoing_.front());
    }
  }

  void answer(const pb::ToAgent& message) {
    pb::FromAgent reply;
    reply.set_attempt(message.attempt());
    if (message.has_welcome()) {
      welcomed_ = true;
      ++welcomes_;
    } else if (message.has_assignment()) {
      // Its own ranks are all that it needs.
      const pb::TaskSpec& task = message.assignment().task();
      work_[message.attempt()] = {
          .task = task,
          .gates_left = task.gate_patience_s() > 0 && task.ranks(0).rank() == 0 ? 2 : 0};
      for (const pb::Rank& rank : task.ranks()) {
        reply.mutable_contribution()->add_ranks(rank.rank());
      }
      reply.mutable_contribution()->set_blob(std::string(task.ranks(0).rank() == 0 ? 128 : 0, 'x'));
      if (task.ranks_cooperate()) {
        send(reply);
      } else {
        go_on(reply);
      }
    } else if (message.has_gathered() || message.has_gate_open()) {
      go_on(reply);
    }
  }

  void go_on(pb::FromAgent reply) {
    Work& work = work_.at(reply.attempt());

    if (work.gates_left-- > 0) {
      reply.set_at_gate(true);
      send(reply);
    } else {
      send(synthetic_report(work.task, name_));
      work_.erase(reply.attempt());
    }
  }

  std::string name_;
  std::atomic<int>& welcomes_;
  std::unique_ptr<pb::Agents::Stub> stub_;
  grpc::ClientContext context_;
  pb::ToAgent incoming_;
  std::map<std::string, Work> work_;
  std::recursive_mutex mutex_;
  std::deque<pb::FromAgent> outgoing_;
  std::atomic<bool> welcomed_ = false;
  std::atomic<bool> done_ = false;
};

}  // namespace

class SyntheticFleet::State {
 public:
  State(Endpoint controller, int agents, int rails)
      : controller_(std::move(controller)),
        rails_(rails),
        members_(agents),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  int welcomes() const { return welcomes_; }

 private:
  struct Member {
    std::unique_ptr<SyntheticStream> stream;
    Backoff backoff;
    Clock::time_point dial_at;
  };

  void run(const std::stop_token& stop) {
    do {
      for (int number = 0; Member & member : members_) {
        ++number;
        if (member.stream && member.stream->is_done()) {
          member.dial_at = Clock::now() +
                           from_seconds(member.backoff.next_wait_s(member.stream->was_welcomed()));
          member.stream.reset();
        }
        if (!member.stream && Clock::now() >= member.dial_at) {
          member.stream = std::make_unique<SyntheticStream>(
              controller_, synthetic_hello(fmt::format("n{}", number), rails_), welcomes_);
        }
      }
    } while (sleep_for(std::chrono::milliseconds(20), stop));
    for (const Member& member : members_) {
      while (member.stream && !member.stream->is_done()) {
        member.stream->cancel();
        std::this_thread::yield();
      }
    }
  }

  Endpoint controller_;
  int rails_;
  std::atomic<int> welcomes_ = 0;
  std::vector<Member> members_;
  std::jthread thread_;
};

SyntheticFleet::SyntheticFleet(const Endpoint& controller, int agents, int rails)
    : state_(std::make_unique<State>(controller, agents, rails)) {}
SyntheticFleet::~SyntheticFleet() = default;
int SyntheticFleet::welcomes() const { return state_->welcomes(); }

}  // namespace fabricbench
