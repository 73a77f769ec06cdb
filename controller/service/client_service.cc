#include "controller/service/client_service.h"

#include <fstream>
#include "common/rpc/rpc.h"
#include "common/units.h"
#include "controller/history/history.h"
#include "controller/schedule/draft_run.h"
#include "controller/service/message_parts.h"
#include "engine/import/imported_run.h"
#include "engine/plan/planner.h"

namespace fabricbench {
namespace {

constexpr size_t kMaxImportBytes = 256 * kMiB;

class ClientService final : public pb::Controller::Service {
  using Context = grpc::ServerContext;

 public:
  explicit ClientService(const Serving& serving)
      : serving_(serving), scheduler_(serving.scheduler) {}

  grpc::Status Submit(Context* context, const pb::SubmitRequest* request,
                      pb::RunSummary* reply) override {
    return serve(*context, Role::operate, [&](const Caller& caller) {
      pb::Run run = draft(*request);
      *reply = serving_.loop.call([&] { return scheduler_.submit(std::move(run), caller); });
    });
  }

  grpc::Status Plan(Context* context, const pb::SubmitRequest* request,
                    grpc::ServerWriter<pb::RunPart>* writer) override {
    return serve(*context, Role::operate, [&](const Caller&) {
      pb::Run run = draft(*request);
      send_in_parts(
          plan_whole_run(serving_.loop.call([&] { return scheduler_.place(std::move(run)); })),
          [&](const pb::RunPart& part) { return writer->Write(part); });
    });
  }

  grpc::Status Import(Context* context, grpc::ServerReader<pb::ImportPart>* reader,
                      pb::RunSummary* reply) override {
    return serve(*context, Role::operate, [&](const Caller& caller) {
      std::vector<pb::ImportPart> parts;
      size_t weight = 0;
      size_t bytes = 0;
      for (pb::ImportPart part; reader->Read(&part);) {
        require_within_import_limit(weight += import_weight(part.run()));
        bytes += part.ByteSizeLong();
        if (bytes > kMaxImportBytes) {
          fail(ErrorKind::bad_input, "an import may have {}; divide it",
               format_bytes(kMaxImportBytes));
        }
        parts.push_back(std::move(part));
      }
      // Half of an import could pass where the whole would not.
      if (context->IsCancelled()) {
        fail(ErrorKind::unavailable, "the import was cut off");
      }
      pb::Run run = build_imported_run(parts, scheduler_.options().topology,
                                       scheduler_.options().catalog, now_unix_ms());
      *reply = serving_.loop.call([&] { return serving_.store.add_ended_run(run, caller); });
    });
  }

  grpc::Status Cancel(Context* context, const pb::RunRequest* request,
                      pb::RunSummary* reply) override {
    return on_loop(*context, Role::operate, [&](const Caller& caller) {
      *reply = scheduler_.cancel(request->id(), caller);
    });
  }

  grpc::Status ListNodes(Context* context, const pb::ListNodesRequest* request,
                         pb::NodeList* reply) override {
    return on_loop(*context, Role::view,
                   [&](const Caller&) { *reply = scheduler_.list_nodes(request->after()); });
  }

  grpc::Status ForgetNodes(Context* context, const pb::ForgetNodesRequest* request,
                           pb::NodeList* reply) override {
    return on_loop(*context, Role::operate, [&](const Caller& caller) {
      scheduler_.forget_nodes(request->host_list(), caller);
      *reply = scheduler_.list_nodes("");
    });
  }

  grpc::Status SetBaseline(Context* context, const pb::BaselineRequest* request,
                           pb::RunSummary* reply) override {
    return on_loop(*context, Role::operate, [&](const Caller& caller) {
      *reply = serving_.store.set_baseline(request->id(), request->baseline(), caller);
    });
  }

  grpc::Status ListRuns(Context* context, const pb::ListRunsRequest* request,
                        pb::RunList* reply) override {
    return serve(*context, Role::view,
                 [&](const Caller&) { *reply = reader().list(request->limit()); });
  }

  grpc::Status History(Context* context, const pb::HistoryRequest* request,
                       pb::NodeHistory* reply) override {
    return serve(*context, Role::view, [&](const Caller&) {
      *reply = node_history(reader(), request->node(), request->limit());
    });
  }

  grpc::Status Fleet(Context* context, const pb::FleetRequest* /*request*/,
                     pb::FleetHealth* reply) override {
    return serve(*context, Role::view, [&](const Caller&) { *reply = fleet_health(reader()); });
  }

  grpc::Status ListBenchmarks(Context* context, const pb::CatalogRequest* /*request*/,
                              pb::Catalog* reply) override {
    return on_loop(*context, Role::view, [&](const Caller&) { *reply = scheduler_.catalog(); });
  }

  grpc::Status AddSchedule(Context* context, const pb::Schedule* request,
                           pb::ScheduleList* reply) override {
    return serve(*context, Role::operate, [&](const Caller& caller) {
      // So that a bad job is refused now, and not at night.
      draft(request->request());
      serving_.loop.call([&] { serving_.timetable.add(*request, caller, now_unix_ms()); });
      *reply = list_schedules(reader());
    });
  }

  grpc::Status RemoveSchedule(Context* context, const pb::RemoveScheduleRequest* request,
                              pb::ScheduleList* reply) override {
    return on_loop(*context, Role::operate, [&](const Caller& caller) {
      serving_.timetable.remove(request->name(), caller);
      *reply = list_schedules(serving_.store);
    });
  }

  grpc::Status ListSchedules(Context* context, const pb::ListSchedulesRequest* /*request*/,
                             pb::ScheduleList* reply) override {
    return serve(*context, Role::view, [&](const Caller&) { *reply = list_schedules(reader()); });
  }

  grpc::Status Audit(Context* context, const pb::AuditRequest* request,
                     pb::AuditLog* reply) override {
    return serve(*context, Role::operate,
                 [&](const Caller&) { *reply = reader().audit(request->limit()); });
  }

  grpc::Status Watch(Context* context, const pb::RunRequest* request,
                     grpc::ServerWriter<pb::RunProgress>* writer) override {
    return serve(*context, Role::view, [&](const Caller&) {
      const auto board = serving_.loop.call([&] { return scheduler_.board(request->id()); });
      ProgressBoard::Cursor cursor;
      while (!context->IsCancelled()) {
        const auto progress = board->next(cursor, std::chrono::milliseconds(100));
        if (progress && (!writer->Write(*progress) || has_ended(progress->state()))) {
          return;
        }
        // Thousands of nodes report their phases, and no one reads that fast.
        std::this_thread::sleep_for(std::chrono::milliseconds(progress ? 20 : 0));
      }
    });
  }

  grpc::Status Show(Context* context, const pb::RunRequest* request,
                    grpc::ServerWriter<pb::RunPart>* writer) override {
    return serve(*context, Role::view, [&](const Caller&) {
      const StoreReader store = reader();
      pb::Run run = store.load_without_points(request->id());
      // Task by task, so that the client decodes one while the next is read.
      const auto add_points = store.undecoded_points_of(run);

      send_in_parts(
          std::move(run), [&](const pb::RunPart& part) { return writer->Write(part); }, add_points);
    });
  }

  grpc::Status Backup(Context* context, const pb::BackupRequest* /*request*/,
                      grpc::ServerWriter<pb::FileChunk>* writer) override {
    return serve(*context, Role::operate, [&](const Caller& caller) {
      serving_.loop.call([&] { serving_.store.record(caller, "backup", "the store"); });
      std::ifstream copy = open_copy();
      pb::FileChunk chunk;
      for (bool is_heard = true; is_heard && copy.good(); is_heard = writer->Write(chunk)) {
        chunk.mutable_data()->resize(kMiB);
        chunk.mutable_data()->resize(copy.read(chunk.mutable_data()->data(), kMiB).gcount());
      }
      if (!copy.eof()) {
        fail(ErrorKind::unavailable, "the copy of the store could not be read to its end");
      }
    });
  }

 private:
  using Request = std::function<void(const Caller&)>;

  // Every call comes through here.
  grpc::Status serve(const Context& context, Role role, const Request& request) const {
    try {
      request(serving_.access.require(context, role));
      return grpc::Status::OK;
    } catch (const Error& error) {
      return to_status(error);
    } catch (const std::exception& error) {
      return to_status(Error(ErrorKind::failed, error.what()));
    }
  }

  grpc::Status on_loop(const Context& context, Role role, const Request& request) const {
    return serve(context, role,
                 [&](const Caller& caller) { serving_.loop.call([&] { request(caller); }); });
  }

  StoreReader reader() const { return StoreReader(serving_.store_path); }

  pb::Run draft(const pb::SubmitRequest& request) const {
    return draft_run(request, serving_.loop.call([&] { return scheduler_.catalog(); }),
                     scheduler_.options().topology, serving_.store_path);
  }

  // It has no name any more, so it goes when it is closed.
  std::ifstream open_copy() const {
    const TemporaryDirectory directory(fs::absolute(serving_.store_path).parent_path(), ".backup-");
    reader().copy_to(directory.path() / "copy");
    return {directory.path() / "copy", std::ios::binary};
  }

  const Serving& serving_;
  Scheduler& scheduler_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_client_service(const Serving& serving) {
  return std::make_unique<ClientService>(serving);
}

}  // namespace fabricbench
