#include "controller/service/client_service.h"

#include "common/rpc.h"
#include "controller/import/imported_run.h"

namespace fabricbench {
namespace {

grpc::Status serve(const std::function<void()>& request) {
  try {
    request();
    return grpc::Status::OK;
  } catch (const Error& error) {
    return to_status(error);
  } catch (const std::exception& error) {
    return to_status(Error(ErrorKind::failed, error.what()));
  }
}

class ClientService final : public pb::Controller::Service {
 public:
  ClientService(EventLoop& loop, Scheduler& scheduler, fs::path store)
      : loop_(loop), scheduler_(scheduler), store_(std::move(store)) {}

  grpc::Status Submit(grpc::ServerContext* /*context*/, const pb::SubmitRequest* request,
                      pb::RunSummary* reply) override {
    return on_loop([&] { *reply = scheduler_.submit(*request); });
  }

  grpc::Status Plan(grpc::ServerContext* /*context*/, const pb::SubmitRequest* request,
                    pb::Run* reply) override {
    return on_loop([&] { *reply = scheduler_.plan(*request); });
  }

  grpc::Status Import(grpc::ServerContext* context, grpc::ServerReader<pb::ImportPart>* reader,
                      pb::RunSummary* reply) override {
    return serve([&] {
      std::vector<pb::ImportPart> parts;
      size_t weight = 0;
      for (pb::ImportPart part; reader->Read(&part);) {
        require_within_import_limit(weight += import_weight(part.run()));
        parts.push_back(std::move(part));
      }
      // Half of an import could pass where the whole would not.
      if (context->IsCancelled()) {
        fail(ErrorKind::unavailable, "the import was cut off");
      }
      pb::Run run = build_imported_run(parts, scheduler_.topology(), scheduler_.catalog());
      *reply = loop_.call([&] { return scheduler_.adopt(std::move(run)); });
    });
  }

  grpc::Status Cancel(grpc::ServerContext* /*context*/, const pb::RunRequest* request,
                      pb::RunSummary* reply) override {
    return on_loop([&] { *reply = scheduler_.cancel(request->id()); });
  }

  grpc::Status ListNodes(grpc::ServerContext* /*context*/, const pb::ListNodesRequest* /*request*/,
                         pb::NodeList* reply) override {
    return on_loop([&] { *reply = scheduler_.list_nodes(); });
  }

  grpc::Status ForgetNodes(grpc::ServerContext* /*context*/, const pb::ForgetNodesRequest* request,
                           pb::NodeList* reply) override {
    return on_loop([&] {
      scheduler_.forget_nodes(request->host_list());
      *reply = scheduler_.list_nodes();
    });
  }

  grpc::Status ListRuns(grpc::ServerContext* /*context*/, const pb::ListRunsRequest* request,
                        pb::RunList* reply) override {
    return serve([&] { *reply = StoreReader(store_).list(request->limit()); });
  }

  grpc::Status Watch(grpc::ServerContext* context, const pb::RunRequest* request,
                     grpc::ServerWriter<pb::RunProgress>* writer) override {
    return serve([&] {
      const auto board = loop_.call([&] { return scheduler_.board(request->id()); });
      ProgressBoard::Cursor cursor;
      while (!context->IsCancelled()) {
        const auto progress = board->next(cursor, std::chrono::milliseconds(100));
        if (progress && (!writer->Write(*progress) || has_ended(progress->state()))) {
          return;
        }
      }
    });
  }

  grpc::Status Show(grpc::ServerContext* /*context*/, const pb::RunRequest* request,
                    grpc::ServerWriter<pb::RunPart>* writer) override {
    return serve([&] {
      pb::RunPart part;
      *part.mutable_header() = StoreReader(store_).load(request->id());
      google::protobuf::RepeatedPtrField<pb::Task> tasks;
      tasks.Swap(part.mutable_header()->mutable_tasks());
      writer->Write(part);
      for (pb::Task& task : tasks) {
        *part.mutable_task() = std::move(task);
        writer->Write(part);
      }
    });
  }

 private:
  grpc::Status on_loop(const std::function<void()>& request) {
    return serve([&] { loop_.call(request); });
  }

  EventLoop& loop_;
  Scheduler& scheduler_;
  fs::path store_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_client_service(EventLoop& loop, Scheduler& scheduler,
                                                   fs::path store) {
  return std::make_unique<ClientService>(loop, scheduler, std::move(store));
}

}  // namespace fabricbench
